/* Downloads through the commands: what `data` says of them, and that groups never leak. */
#include "base/text.h"
#include "label_files.h"
#include "shell.h"

#define PARTS " --data parts --label-column dx --threads 1"
#define TRAIN "$P train net.txt --batch 8 --epochs 1 --json"

enum { IMAGES = 60, VISIT = 6 };
static const char *const pets[] = {"cat", "dog", "fox"};

static void write_picture(const char *format, int number)
{
    char path[96];
    snprintf(path, sizeof path, format, number);
    write_flat_png(path, 4, 4, (uint8_t)number);
}

/* Image i is of visit i / VISIT, but for those past IMAGES, which are later ones of each visit. */
static void write_parts(int count)
{
    text_buffer table = {0};
    text_append(&table, "visit,image_id,dx,age\n");
    for (int i = 0; i < count; i++) {
        write_picture(i < IMAGES / 2 ? "parts/images_part_1/scan_%d.png"
                                     : "parts/images_part_2/scan_%d.png",
                      i);
        text_append(&table, "V%d,scan_%d,%s,%d\n", i < IMAGES ? i / VISIT : i - IMAGES, i,
                    pets[i % 3], 30 + i);
    }
    write_text("parts/metadata.csv", table.chars);
    free(table.chars);
}

static int set_up(void **state)
{
    const int status = enter_scratch_folder(state);
    write_text("net.txt", "pleat-model 1\ninput 1x4x4\ndense outputs=3\n");
    write_parts(IMAGES);
    return status;
}

static void a_made_split_keeps_each_group_on_one_side(void **state)
{
    pleat_dataset_options options = {sizeof options, .label_column = "dx", .group_column = "visit"};
    int sides[IMAGES / VISIT][2] = {0}, held_out = 0;
    for (options.split = PLEAT_SPLIT_TRAIN; options.split <= PLEAT_SPLIT_HELD_OUT;
         options.split++) {
        pleat_dataset *data;
        ASSERT_OK(pleat_dataset_open(plain_context(), "parts", &options, &data, &last_error));
        for (int64_t i = 0; i < data->images.count; i++) {
            const long number = strtol(strrchr(pleat_dataset_file(data, i), '_') + 1, NULL, 10);
            assert_string_equal(data->classes.items[data->labels[i]], pets[number % 3]);
            sides[number / VISIT][options.split]++;
        }
        pleat_dataset_destroy(data);
    }
    for (int visit = 0; visit < COUNT_OF(sides); visit++) {
        assert_true(sides[visit][0] + sides[visit][1] == VISIT && sides[visit][0] % VISIT == 0);
        held_out += sides[visit][1];
    }
    assert_int_equal(held_out, VISIT);
    succeed("mkdir named && cp -r parts/images* named && sed s/^visit/Patient_ID/ "
            "parts/metadata.csv > named/all.csv"
            " && $P data named/all.csv --label-column dx");
    ASSERT_CONTAINS(out, "groups by 'Patient_ID'");
}

static void groups_outlast_the_flag(void **state)
{
    succeed(TRAIN PARTS " --group-column visit --out m.safetensors --resume && $P export "
                        "m.safetensors --out m.onnx");
    assert_int_equal(shell(TRAIN PARTS " --out m.safetensors --resume"), 2);
    ASSERT_CONTAINS(err, "pass --group-column visit again");
    succeed("$P eval m.onnx --json" PARTS);
    assert_true(number(result, "samples") == VISIT);
    write_parts(IMAGES + IMAGES / VISIT);
    succeed("$P eval m.safetensors --json" PARTS);
    assert_true(number(result, "samples") == VISIT + 1);
    succeed("$P eval m.safetensors --json --group-column none" PARTS);
    assert_true(number(result, "samples") == VISIT + IMAGES / (double)VISIT);
    write_parts(IMAGES);
}

static void copies_and_shared_groups_are_counted_and_not_scored(void **state)
{
    for (int i = 0; i < 6; i++)
        write_picture("clinic/%d.png", i);
    write_text("clinic/labels.csv",
               "id,label,who,split\n0,cat,A,train\n1,dog,B,train\n2,fox,C,train\n"
               "3,cat,a,val\n4,dog,D,val\n5,fox,E,val\n6,cat,F,val\n7,cat,G,val\n");
    succeed("cp clinic/0.png clinic/6.png && $P data clinic --group-column who --json");
    const json_t *val = json_object_get(json_object_get(result, "splits"), "val");
    assert_true(number(val, "samples") == 4 && number(val, "copies") == 1 &&
                number(val, "in_trained_groups") == 1);
    ASSERT_CONTAINS(text(result, "rule"), "labels in 'label', splits in 'split'");
    ASSERT_CONTAINS(json_string_value(json_array_get(json_object_get(result, "problems"), 0)),
                    "line 9: no image");
    succeed("$P data clinic");
    ASSERT_CONTAINS(out, "1 of the 4 val images is a copy of a training one (clinic/6.png)");
    assert_int_equal(shell(TRAIN " --data clinic"), 1);
    ASSERT_CONTAINS(err, "--skip-bad-files");
    succeed(TRAIN " --data clinic --skip-bad-files --group-column who --out c.safetensors");
    ASSERT_CONTAINS(err, "2 of 4 images are training images or of their groups");
    succeed("$P eval c.safetensors --data clinic --skip-bad-files --json");
    assert_true(number(result, "samples") == 2);
}

static void several_labels_and_numbers_are_reported_and_learnt(void **state)
{
    const char *folder = write_layout("a.png b.png c.png d.png");
    assert_int_equal(rename(folder, "tags"), 0);
    write_text("tags/labels.csv", "id,tags,mass\na,cat,1\nb,cat|dog,2\nc,fox,6\nd,,7\n");
    succeed("$P data tags --json --dump dumped");
    assert_string_equal(text(result, "task"), "multilabel");
    pleat_tensor labels;
    ASSERT_OK(pleat_tensor_load("dumped/train-labels.npy", &labels, &last_error));
    assert_true(labels.shape[0] == 4 && labels.shape[1] == 3);
    assert_memory_equal(labels.values, ((float[]){1, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0}),
                        12 * sizeof(float));
    pleat_free(labels.values);
    succeed(TRAIN " --data tags");
    assert_string_equal(text(result, "task"), "multilabel");
    succeed("$P data tags --task regression --label-column mass --json");
    const json_t *train = json_object_get(json_object_get(result, "splits"), "train");
    assert_true(number(json_array_get(json_object_get(train, "ranges"), 0), "mean") == 4);
    assert_int_not_equal(shell(TRAIN " --data tags --labels tags/labels.csv --log tags/labels.csv"),
                         0);
    ASSERT_CONTAINS(err, "--log");
}

static void predictions_are_not_taken_for_labels(void **state)
{
    succeed("cp -r parts own && $P predict net.txt own --csv own/labels.csv && " TRAIN
            " --data own --label-column dx");
    ASSERT_CONTAINS(err, "reading own/metadata.csv: files in column 'image_id', labels in 'dx'");
    assert_int_equal(shell("$P eval net.txt --data own/labels.csv"), 1);
    ASSERT_CONTAINS(err, "holds pleat's own results");
    assert_int_equal(shell("rm own/metadata.csv && $P eval net.txt --data own"), 1);
}

static void a_model_keeps_how_its_labels_were_read(void **state)
{
    succeed("cp -r parts two && sed -i '1s/$/,target/; 2,$s/$/,fox/' two/metadata.csv && " TRAIN
            " --data two --label-column dx --out two.safetensors && $P export two.safetensors "
            "--out two.onnx");
    succeed(TRAIN " --data two --out two.safetensors --resume");
    ASSERT_CONTAINS(err, "labels in 'dx'");
    succeed("$P eval two.onnx --data two");
    ASSERT_CONTAINS(err, "labels in 'dx'");
    assert_null(strstr(out, "top-5"));
    succeed("$P eval two.safetensors --data two --label-column target --all-images");
    ASSERT_CONTAINS(err, "labels in 'target'");
    assert_int_equal(
        shell("sed -i 1s/dx/kind/ two/metadata.csv && $P eval two.safetensors --data two"), 2);
    ASSERT_CONTAINS(err, "was trained with --label-column 'dx'");
    assert_int_equal(shell("sed -i 's/,fox,/,cat dog,/' two/metadata.csv && " TRAIN
                           " --data two --label-column kind"),
                     1);
    succeed(TRAIN " --data two --label-column kind --task classify --out whole.safetensors && "
                  "$P eval whole.safetensors --data two");
    for (int i = 0; i < 12; i++) {
        write_picture(i % 2 ? "flat/cat.%d.png" : i % 4 ? "flat/dog.%d.png" : "flat/fox.%d.png", i);
        write_picture(i % 2 ? "sorted/cat/%d.png" : "sorted/dog/%d.png", 100 + i);
    }
    succeed(TRAIN " --data flat --label-pattern '{label}.*' --out flat.safetensors && $P eval "
                  "flat.safetensors --data flat");
    succeed("$P eval flat.safetensors --data sorted && $P eval two.safetensors --data sorted");
}

static void assert_scores(const char *arguments, int samples)
{
    char command[256];
    snprintf(command, sizeof command, "$P eval %s --json", arguments);
    succeed(command);
    assert_true(number(result, "samples") == samples);
}

static void a_model_keeps_how_its_data_were_split(void **state)
{
    succeed("cp -r parts uses && sed -i '1s/$/,use/; 2,41s/$/,train/; 42,53s/$/,val/; "
            "54,$s/$/,test/' uses/metadata.csv && " TRAIN " --data uses --label-column dx "
            "--split-column use --out use.safetensors && $P export use.safetensors --out use.onnx "
            "&& cp -r uses renamed");
    succeed(TRAIN " --epochs 2 --data renamed --out use.safetensors --resume");
    ASSERT_CONTAINS(err, "splits in 'use'");
    assert_scores("use.safetensors --data uses/metadata.csv", 8);
    assert_scores("use.onnx --data uses --split held-out", 12);
    assert_scores("use.safetensors --data uses --split-column none", 20);
    assert_scores("use.safetensors --data parts", 20);
    write_picture("unlisted/cat/%d.png", 200);
    write_picture("unlisted/dog/%d.png", 201);
    assert_scores("use.safetensors --data unlisted", 2);
    assert_int_equal(shell(TRAIN " --epochs 3 --data parts --out use.safetensors --resume"), 2);
    ASSERT_CONTAINS(err, "with --split-column 'use'; pass that flag again");
    assert_int_equal(
        shell("sed -i '$s/test/tset/' uses/metadata.csv && $P eval use.onnx --data uses"), 1);
    ASSERT_CONTAINS(err, "'tset', which is not train, val or test");
    succeed("sed -i 1s/use/fold/ renamed/metadata.csv && $P data renamed --label-column dx");
    ASSERT_CONTAINS(out, "splits in 'fold'");
}

static void a_model_keeps_which_table_it_had(void **state)
{
    static const char *const ways[] = {"noisy --labels noisy/v2.csv", "noisy/v2.csv"};
    succeed("cp -r parts noisy && sed s/fox/wolf/ parts/metadata.csv >clean.csv && "
            "ln -s ../clean.csv noisy/v2.csv");
    for (int i = 0; i < COUNT_OF(ways); i++) {
        char command[256];
        snprintf(command, sizeof command, TRAIN " --label-column dx --overwrite --out in --data %s",
                 ways[i]);
        succeed(command);
        succeed(TRAIN " --epochs 2 --data noisy --out in --resume");
        succeed("$P eval ./in --data noisy");
        ASSERT_CONTAINS(out, "wolf");
    }
    succeed("rm noisy/v2.csv && sed '2s/,cat,/,dog,/' parts/metadata.csv >clean.csv && " TRAIN
            " --data noisy --label-column dx --labels $PWD/clean.csv --out apart.safetensors"
            " && ! grep -qF $PWD apart.safetensors");
    assert_int_equal(shell(TRAIN " --epochs 2 --data noisy --out apart.safetensors --resume"), 2);
    ASSERT_CONTAINS(err, "--labels '.../clean.csv'; pass that flag again");
    succeed("$P eval apart.safetensors --data noisy");
    ASSERT_CONTAINS(err, "trained with --labels .../clean.csv, and not with noisy/metadata.csv");
}

static void names_line_up_and_remarks_come_once(void **state)
{
    succeed("cp -r parts wide && sed -i 's/,cat,/,n\xc3\xa4vus,/' wide/metadata.csv && cp "
            "wide/images_part_1/scan_1.png wide/stray.png && $P data wide --label-column dx");
    ASSERT_CONTAINS(out, "\nn\xc3\xa4vus                           20");
    succeed(TRAIN " --data wide --label-column dx --out wide.safetensors");
    succeed("$P eval wide.safetensors --data wide");
    ASSERT_CONTAINS(err, " not used");
    assert_null(strstr(strstr(err, " not used") + 1, " not used"));
}

static void the_same_file_in_two_folders_is_one_image(void **state)
{
    succeed("mkdir twice && cp -r parts/* twice && cp -r parts/images_part_1 twice/IMAGES_PART_1 &&"
            " $P data twice --label-column dx --json");
    assert_true(number(json_object_get(json_object_get(result, "splits"), "train"), "samples") ==
                IMAGES);
}

static void ranks_read_a_table_as_one_process_does(void **state)
{
    need_mpi();
    succeed(TRAIN PARTS " --group-column visit --out r.safetensors");
    const double loss = number(result, "loss");
    succeed(MPIRUN " 2 " TRAIN PARTS " --group-column visit");
    ASSERT_NEAR(number(result, "loss"), loss, 1e-4);
    succeed(MPIRUN " 2 $P eval r.safetensors --json" PARTS);
    assert_true(number(result, "samples") == VISIT);
}

/* Eight rows for each patient, so that a tenth of the rows is no whole number of them. */
static void write_faces(int patients)
{
    text_buffer table = {0};
    text_append(&table, "label,patient_id,pixels\n");
    for (int i = 0; i < 8 * patients; i++)
        text_append(&table, "%s,P%d,%d 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15\n", pets[i % 3], i / 8,
                    i);
    write_text("faces.csv", table.chars);
    free(table.chars);
}

static void few_patients_need_a_flag(void **state)
{
    write_faces(5);
    assert_int_equal(shell(TRAIN " --data faces.csv"), 1);
    ASSERT_CONTAINS(err, "has just 5 groups; pass --group-column 'patient_id'");
    succeed(TRAIN " --data faces.csv --group-column none --out few.safetensors");
    assert_int_equal(shell("$P eval few.safetensors --data faces.csv"), 1);
    ASSERT_CONTAINS(err, "pass --group-column none to score the new ones");
    assert_scores("few.safetensors --data faces.csv --group-column none", 4);
    succeed("mkdir few && cp -r parts/images* few && sed 's/^visit/patient_id/; s/^V[5-9]/V0/' "
            "parts/metadata.csv > few/all.csv");
    assert_int_equal(shell(TRAIN " --data few --label-column dx"), 1);
    ASSERT_CONTAINS(err, "has just 5 groups");
}

static void ranks_share_the_groups_of_a_packed_table(void **state)
{
    write_faces(11);
    succeed(TRAIN " --data faces.csv --out alone.safetensors");
    succeed("$P eval alone.safetensors --data faces.csv --json");
    assert_true(number(result, "samples") == 16);
    need_mpi();
    succeed(MPIRUN " 2 " TRAIN " --data faces.csv --threads 1 --out faces.safetensors");
    succeed("grep -c patient_id faces.safetensors");
    write_faces(12);
    succeed("echo cat,P0,200 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 >> faces.csv && " MPIRUN
            " 2 $P eval faces.safetensors --data faces.csv --threads 1 --json");
    assert_true(number(result, "samples") == 24);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_made_split_keeps_each_group_on_one_side),
        cmocka_unit_test(groups_outlast_the_flag),
        cmocka_unit_test(copies_and_shared_groups_are_counted_and_not_scored),
        cmocka_unit_test(several_labels_and_numbers_are_reported_and_learnt),
        cmocka_unit_test(predictions_are_not_taken_for_labels),
        cmocka_unit_test(a_model_keeps_how_its_labels_were_read),
        cmocka_unit_test(a_model_keeps_how_its_data_were_split),
        cmocka_unit_test(a_model_keeps_which_table_it_had),
        cmocka_unit_test(names_line_up_and_remarks_come_once),
        cmocka_unit_test(the_same_file_in_two_folders_is_one_image),
        cmocka_unit_test(few_patients_need_a_flag),
        cmocka_unit_test(ranks_share_the_groups_of_a_packed_table),
        cmocka_unit_test(ranks_read_a_table_as_one_process_does),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
