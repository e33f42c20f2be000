/* Tables of labels as they are published give the right label for each image, or a refusal that
 * names the cause and the way out. */
#include "label_files.h"

#define ABC "a.png b.png c.png"
#define PETS "a.png=cat b.png=dog c.png=cat"
#define CHECK(cases) check_readings(cases, COUNT_OF(cases))

static void cells_name_files(void **state)
{
    static const reading_case cases[] = {
        {"train/0007.jpg train/007.jpg train/7.jpg", "id,label\n7,fox\n0007,cat\n007,dog\n",
         .expected = "train/0007.jpg=cat train/007.jpg=dog train/7.jpg=fox"},
        {"0007.jpg 0008.jpg", "id,label\n7,cat\n8.0,dog\n",
         .expected = "0007.jpg=cat 0008.jpg=dog"},
        {"007.jpg 8.jpg", "id,label\n007,cat\n7,dog\n8,dog\n",
         .expected = "!line 3: its image is missing"},
        {"A.JPG caf\xc3\xa9.png", "file,label\na.dcm,cat\ncafe\xcc\x81,dog\n",
         .expected = "A.JPG=cat caf\xc3\xa9.png=dog"},
        {"a.1.png a.2.png", "id,label\na.1,cat\na.2.png,dog\n",
         .expected = "a.1.png=cat a.2.png=dog"},
        {"p1/s/v.png p2/s/v.png p2/t/v.png",
         "Path,y\nC:\\data\\p1\\s\\v.png,1\n/kaggle/input/p2/s/v.png,0\nt/v.png,1\n",
         "p1/s/v.png=1 p2/s/v.png=0 p2/t/v.png=1", .options.labels = "labels.csv"},
        {"part1/v.png part2/w.png", "path,y\npart1/v.png,1\npart1/w.png,0\n",
         .expected = "!line 3: no image in"},
        {"images/a.png images/b.png", "path,y\nold/a.png,1\nold/b.png,0\n",
         .expected = "images/a.png=1 images/b.png=0"},
        {"part1/a.png part2/a.png part2/b.png", "id,label\na,cat\nb,dog\n",
         .expected = "!line 2: 'a' could be"},
        {"0.png 1.png 2.png", ",label,id\n0,cat,2\n1,dog,0\n2,fox,1\n",
         .expected = "0.png=dog 1.png=fox 2.png=cat"},
        {"0.png 1.png 2.png", "left,right,label\n0,1,cat\n1,2,dog\n2,0,dog\n",
         .expected = "!pass --file-column"},
        {"0.png 1.png 2.png", "left,right,label\n0,1,cat\n1,2,dog\n2,0,dog\n",
         "0.png=dog 1.png=cat 2.png=dog", .options.file_column = "right"},
        {"1.png 2.png", "filename,age\nx.jpg,1\ny.jpg,2\n", "!no column names the images",
         .options.labels = "labels.csv"},
        {ABC, "id,label\na,cat\nb,dog\nc,cat\nd,dog\ne,dog\n", .expected = "!line 5: no image in"},
        {ABC, "id,label\nd,dog\na,cat\nb,dog\nc,cat\n", PETS, .options.skip_bad_files = 1,
         .remark = "skipped 1 that cannot be used"},
        {ABC, "id,label\na,cat\nb,dog\n", "a.png=cat b.png=dog", .remark = "1 image has no label"},
        {ABC, "id,label\na,cat\nb,dog\nc,cat\na,cat\n", .expected = PETS},
        {ABC, "id,label\na,cat\nb,dog\nc,cat\na,dog\n", .expected = "!another label than line 2"},
    };
    CHECK(cases);
}

static void tables_as_people_save_them(void **state)
{
    static const reading_case cases[] = {
        {ABC, "\xef\xbb\xbfID;Label;\r\n\"a\";\" cat \";\r\n\r\nb;dog;\r\nc;cat;\r\n;;\r\n",
         .expected = PETS},
        {ABC,
         "Pets of 2024,\n,\n# Source: a "
         "survey\nDetails,Values\nlabel,id\ncat,a\ndog,b\nlabel,id\ncat,c",
         .expected = PETS},
        {ABC, "sep=;\nid;breed;Remarks\na;cat;seen\nb;dog;seen\nc;cat;\n", .expected = PETS},
        {ABC, "```csv\nid,label\na,cat\nb,dog\nc,cat\n```\n", .expected = PETS},
        {ABC, "id,label\na,cat;\nb,dog\nc,cat\n", .expected = "!differ only in"},
        {ABC, "id,label\na,\nb,\nc,\n", "!column 'label' has no labels",
         .options.labels = "labels.csv"},
        {ABC, "# id,label\na,cat\nb,dog\nc,cat\n", .expected = PETS},
        {ABC, "> train.txt\n./a.png cat\n./b.png dog\n./c.png cat\n", .expected = PETS},
        {ABC, "a.png\t3\tcat\nb.png\t4\tdog\nc.png\t5\tcat\n", .expected = "!has no header"},
        {ABC, "a.png\t3\tcat\nb.png\t4\tdog\nc.png\t5\tcat\n", PETS, .options.label_column = "3"},
        {ABC, "id,dx,age\na,cat,3\nb,dog,4\nc,cat,5\n", .expected = "!one of 'dx', 'age'"},
        {ABC, "id,Main Finding,age\na,cat,3\nb,dog,4\nc,cat,5\n", PETS,
         .options.label_column = "main_finding"},
        {ABC, "id,dx,age\na,cat,3\nb,dog,4\nc,cat,5\n", "!no column 'kind' for --label-column",
         .options.label_column = "kind"},
        {ABC, "Width,ClassId,Path\n9,7.0,a.png\n9,10,b.png\n9,07,c.png\n",
         .expected = "a.png=7 b.png=10 c.png=7"},
        {ABC, "id,label\na,007\nb,010\nc,007\n", .expected = "a.png=007 b.png=010 c.png=007"},
        {ABC, "id,label\na,cat\nb,dog\nc,Cat\n", .expected = "!--exact-labels"},
        {ABC, "id,label\na,1\nb,2\nc,2?\n", .expected = "!line 4: the label '2?' is no number"},
        {ABC, "id,label\na,cat\nb,\nc,dog\n", .expected = "!line 3: the label is missing"},
        {ABC, "id,label\na,cat\nb,#N/A\nc,dog\n", .expected = "!line 3: column 'label' has '#N/A'"},
        {ABC, "id,label\na,cat\nb,caf\xe9\nc,dog\n", .expected = "!line 3: the label"},
        {ABC, "id,label\na,cat\nb,cat,dog\nc,dog\n", .expected = "!line 3 has 3 columns"},
        {ABC, "id,label\na,\"12\"\" disc\"\nb,dog\nc,dog\n",
         .expected = "a.png=12\" disc b.png=dog c.png=dog"},
    };
    CHECK(cases);
}

static void several_labels_for_an_image(void **state)
{
    enum { SEVERAL = PLEAT_TASK_MULTILABEL };
    static const char both[] = "a.png=cat+ b.png=cat+dog+ c.png=dog+";
    static const reading_case cases[] = {
        {ABC, "id,label\na,cat\nb,dog|cat|cat|cat|cat|dog\nc,dog\n", .expected = both},
        {ABC, "id,label\na,cat\nb,\"cat, dog\"\nc,dog\n", .expected = "!could be one class"},
        {ABC, "id,labels\na,cat\nb,\"cat, dog\"\nc,dog\n", .expected = both},
        {ABC " d.png", "id,label\na,mild\nb,very mild\nc,severe\nd,very severe\n",
         .expected = "!could be one class"},
        {ABC " d.png", "id,labels\na,red fig\nb,old fig\nc,red nut\nd,old nut\n",
         .expected = "!could be one class"},
        {ABC, "id,label\na,cat dog\nb,fox\nc,owl\n", "a.png=cat+dog+ b.png=fox+ c.png=owl+",
         .options.task = SEVERAL},
        {ABC, "id,label\na,red fox\na,old fox\nb,old fox\nc,owl\n",
         "a.png=old fox+red fox+ b.png=old fox+ c.png=owl+", .options.task = SEVERAL},
        {ABC, "id,tags\na,cat\nb,cat dog\nc,dog\n", .expected = both},
        {ABC, "id,label\na,['cat']\nb,\"['cat', 'dog']\"\nc,['dog']\n", .expected = both},
        {ABC, "id,label\na,cat\nb,cat/dog\nc,dog\n", both, .options.label_separator = "/"},
        {ABC, "id,label\na,cat\nb,cat\nb,dog\nc,dog\n", both,
         .options.task = PLEAT_TASK_MULTILABEL},
        {ABC, "id,one,two\na,cat,\nb,dog,cat\nc,,dog\n", both, .options.label_column = "one,two"},
        {ABC, "id,cat,dog\na,1,0\nb,1.0,1\nc,0,1\n", both, .options.task = SEVERAL},
        {ABC, "id,cat,dog\na,1,0\nb,1,1\nc,0,1\n", .expected = "!line 3 has 2 labels"},
        {ABC, "id,cat,dog\na,1,1\nb,1,1\nc,0,0\n",
         .expected = "a.png=cat+dog+ b.png=cat+dog+ c.png="},
        {ABC, "id,cat,dog\na,,\nb,1,1\nc,0,1\n", "!line 2: the labels are missing",
         .options.task = SEVERAL},
        {ABC, "id,cat,dog,split\na,1,0,train\nb,1,1,val\nc,,,val\n",
         "!line 4: the labels are missing", .options.task = SEVERAL},
        {ABC, "id,cat,dog\na,,\nb,x,x\nc,,x\n", "a.png= b.png=cat+dog+ c.png=dog+",
         .options.task = SEVERAL},
        {ABC, "id,class_id,smoker\na,1,1\nb,1,1\nc,0,1\n", .expected = "!pass --label-column"},
        {ABC, "id,age,cat,dog\na,3,True,False\nb,4,True,True\nc,5,False,True\n", both,
         .options = {.task = SEVERAL, .label_column = "cat:dog"}},
        {ABC, "3\ncat dog\na.png  1 -1\nb.png  1  1\nc.png -1  1\n", both, .options.task = SEVERAL},
        {ABC, "id,cat,dog\na,1,0\nb,0,1\nc,1,0\n", .expected = PETS},
        {ABC, "id,cat,dog\na,1,0\nb,0,1\nc,0,0\n", .expected = "!line 4 has 0 labels"},
        {ABC, "id,cat,dog\na,1,0\nb,-1,1\nc,0,1\n", .expected = "!line 3: column 'cat' has '-1'"},
        {ABC, "id,cat,dog\na,1,0\nb,1,1\nc,0,1\n", "!line 3 does not have just one label",
         .options.task = PLEAT_TASK_CLASSIFY},
        {ABC, "Id,Target\na,16 0\nb,2\nc,\n", .expected = "a.png=0+16+ b.png=2+ c.png="},
        {ABC, "id,label\na,cat\nb,cat dog\nc,dog\n", "a.png=cat b.png=cat dog c.png=dog",
         .options.task = PLEAT_TASK_CLASSIFY},
        {ABC, "id,labels\na,bear\nb,polar bear\nc,red fox\n", .expected = "!could be one class"},
        {ABC, "id,label\na,bear\nb,polar bear\nc,red fox\n",
         .expected = "a.png=bear b.png=polar bear c.png=red fox"},
        {ABC, "id,label\na,\"tench, Tinca\"\nb,dog\nc,dog\n",
         .expected = "a.png=tench, Tinca b.png=dog c.png=dog"},
        {ABC, "id,label\na,red\nb,red fox\nc,old fox\n",
         .expected = "!could be one class, or several labels"},
    };
    CHECK(cases);
}

/* Whatever its cells are, a header gives one reading or a question, and never the other reading. */
static void the_header_says_whether_spaces_part_labels(void **state)
{
    enum { ONE = PLEAT_TASK_CLASSIFY, SEVERAL = PLEAT_TASK_MULTILABEL };
#define DOGS "\na,golden retriever\nb,labrador retriever\nc,golden retriever\nd,pug\n"
#define BIRDS "\na,golden retriever\nb,labrador retriever\nc,golden eagle\nd,labrador duck\n"
#define SKIES "\na,clear wood\nb,clear wood road\nc,wood road\nd,clear road\n"
    static const char files[] = ABC " d.png",
                      asks[] =
                          "!pass --task classify if each cell is a class, or --task multilabel",
                      dogs[] = "a.png=golden retriever b.png=labrador retriever "
                               "c.png=golden retriever d.png=pug",
                      skies[] = "a.png=clear+wood+ b.png=clear+road+wood+ c.png=road+wood+ "
                                "d.png=clear+road+";
    static const reading_case cases[] = {
        {files, "id,label" DOGS, dogs, .remark = "each cell is read as one class"},
        {files, "id,breed" DOGS, dogs, .remark = "each cell is read as one class"},
        {files, "id,labels" DOGS, .expected = asks},
        {files, "id,tags" DOGS, .expected = asks},
        {files, "id,tags" DOGS, dogs, .options.task = ONE},
        {files, "id,label" BIRDS, .expected = asks},
        {files, "id,labels" BIRDS, .expected = asks},
        {files, "id,tags" BIRDS, .expected = asks},
        {files, "id,tags" SKIES, .expected = skies},
        {files, "id,genres" SKIES, .expected = asks},
        {files, "id,label" SKIES, .expected = asks},
        {ABC " d.png e.png", "id,label" SKIES "e,\"fog, thick\"\n", .expected = asks},
        {files, "id,label" SKIES, skies, .options.task = SEVERAL},
        {files, "id,label\na,red fig\nb,old fig\nc,red nut\nd,old nut\n", .expected = asks},
        {files, "id,labels\na,cat dog\nb,fox owl\nc,elk\nd,elk\n", .expected = asks},
        {files, "id,tags" SKIES "a,clear road\n", "!--label-separator ' '",
         .options.task = SEVERAL},
    };
    CHECK(cases);
}

static void only_the_task_tells_a_row_for_each_label_from_slips(void **state)
{
    enum { ONE = PLEAT_TASK_CLASSIFY };
    static const char all[] = "id,label\na,x\na,y\nb,y\nb,z\nc,x\nc,z\n",
                      some[] = "id,label\na,x\nb,y\nb,z\nc,z\nc,z\n";
    static const reading_case cases[] = {
        {ABC, all, "!line 2 does; pass --task multilabel", .options.skip_bad_files = 1},
        {ABC, all, "a.png=x+y+ b.png=y+z+ c.png=x+z+", .options.task = PLEAT_TASK_MULTILABEL},
        {ABC, all, "!(and 2 more cannot be used)", .options = {.task = ONE, .skip_bad_files = 1}},
        {ABC, some, .expected = "!pass --task classify --skip-bad-files"},
        {ABC, some, "!line 4: it gives", .options.task = ONE},
        {ABC, some, "a.png=x c.png=z", .options = {.task = ONE, .skip_bad_files = 1},
         .remark = "skipped 1 that"},
    };
    CHECK(cases);
}

static void numbers_for_an_image(void **state)
{
    enum { FIT = PLEAT_TASK_REGRESSION };
    static const reading_case cases[] = {
        {ABC, "id,age\na,1.5\nb,-2\nc,3e2\n", .expected = "!pass --task regression"},
        {ABC, "id,age\na,1.5\nb,-2\nc,3e2\n", "a.png=(1.5) b.png=(-2) c.png=(300)",
         .options.task = FIT},
        {ABC, "id;x;y\na;1,5;0\nb;2;1\nc;3;0,25\n", "a.png=(0)(1.5) b.png=(1)(2) c.png=(0.25)(3)",
         .options = {.task = FIT, .label_column = "y,x"}},
        {ABC, "id,x,y\na,1,0\nb,2,1\nc,3,0\n", "!pass --label-column", .options.task = FIT},
        {ABC, "id,age\na,1\nb,n/a\nc,3\n", "!line 3: column 'age' has 'n/a'", .options.task = FIT},
        {ABC, "id,price\na,1\nb,\"1,250\"\nc,3\n", "!decimals or thousands", .options.task = FIT},
        {"20/a.png 35/b.png", NULL, "20/a.png=(20) 35/b.png=(35)", .options.task = FIT},
        {"cat/a.png dog/b.png", NULL, "!'cat' is not a number", .options.task = FIT},
        {"a.png b.png c.png d.png e.png f.png g.png h.png i.png j.png k.png l.png m.png n.png "
         "o.png p.png q.png",
         "id,age\na,1\nb,2\nc,3\nd,4\ne,5\nf,6\ng,7\nh,8\ni,9\nj,10\nk,11\nl,12\nm,13\nn,14\no,"
         "15\np,16\nq,17\n",
         .expected = "!--task regression if they measure something, or --task classify"},
    };
    CHECK(cases);
}

static void splits_from_columns_tables_and_folders(void **state)
{
    static const char three[] = "a.png=cat | val: b.png=dog | test: c.png=cat";
    static const reading_case cases[] = {
        {ABC, "id,label,Usage\na,cat,Training\nb,dog,PublicTest\nc,cat,PrivateTest\n",
         .expected = three},
        {ABC, "id,kind,data set\na,cat,train\nb,dog,valid\nc,cat,test\n", .expected = three},
        {ABC, "id,label,is_valid\na,cat,False\nb,dog,True\nc,cat,False\n",
         .expected = "a.png=cat c.png=cat | val: b.png=dog"},
        {ABC, "id,label\na,cat\nb,dog\nc,cat\n> split.csv\nid,split\na,train\nb,test\nc,train\n",
         .expected = "!join them into one table"},
        {ABC, "id,label,split\na,cat,0\nb,dog,1\nc,cat,2\n", .expected = "!--split-column none"},
        {ABC, "id,label,split\na,cat,0\nb,dog,1\nc,cat,2\n", PETS, .options.split_column = "none"},
        {ABC,
         "> train.csv\nid,label\na,cat\n> val.csv\nlabel,id\ndog,b\n> test.csv\nid,label\nc,cat\n",
         .expected = three},
        {ABC, "> train.csv\nid,dx\na,cat\nb,dog\n> test.csv\nid,age\nc,3\n", "a.png=cat b.png=dog",
         .remark = "test.csv is not used"},
        {ABC, "> one.csv\nid,label\na,cat\nb,dog\n> two.csv\nid,label\na,x\nb,y\n",
         .expected = "!pass --labels with one of them"},
        {ABC, "> one.csv\nid,label\na,cat\nb,dog\n> two.csv\nid,label\na,x\nb,y\n",
         "a.png=x b.png=y", .options.labels = "two.csv"},
        {"train/1.png train/2.png test/1.png test/2.png test/3.png",
         "> trainLabels.csv\nid,label\n1,cat\n2,dog\n> "
         "sampleSubmission.csv\nid,label\n1,cat\n2,cat\n3,cat\n",
         "train/1.png=cat train/2.png=dog", .remark = "3 images have no label"},
        {"train/1.png test/1.png test/2.png", "id,label\n1,cat\n2,dog\n",
         .expected = "!is of another split"},
        {"train/a.png train/b.png test/c.png", "id,label\na,cat\nb,dog\nc,cat\n",
         .expected = "train/a.png=cat train/b.png=dog | test: test/c.png=cat"},
        {"train/a.png train/b.png test/c.png", "id,label\na,cat\nb,dog\nc,\n",
         .expected = "train/a.png=cat train/b.png=dog"},
        {"train/1.png valid/1.png",
         "> train/_classes.csv\nfilename, cat, dog\n1.png, 1, 0\n> valid/_classes.csv\nfilename, "
         "dog, cat\n1.png, 1, 0\n",
         .expected = "train/1.png=cat | val: valid/1.png=dog"},
        {"train/cat/images/c.png train/dog/images/d.png val/images/val_0.png val/images/val_1.png",
         "> val/val_annotations.txt\nval_0.png\tdog\t0\t0\t31\t31\nval_1.png\tcat\t0\t1\t30\t31\n> "
         "wnids.txt\ncat\ndog\n",
         .expected = "train/cat/images/c.png=cat train/dog/images/d.png=dog | val: "
                     "val/images/val_0.png=dog val/images/val_1.png=cat"},
    };
    CHECK(cases);
}

static void class_folders_beside_a_table(void **state)
{
    static const char files[] = "x/a.png x/b.png y/c.png",
                      by_folder[] = "x/a.png=x x/b.png=x y/c.png=y",
                      other[] = "id,label\na,cat\nb,dog\nc,cat\n";
    static const reading_case cases[] = {
        {files, "id,label\na,0\nb,0\nc,1\n", .expected = by_folder},
        {files, other, .expected = "!can be read in two ways"},
        {files, other, by_folder, .options.folders_are_classes = 1},
        {files, other, "x/a.png=cat x/b.png=dog y/c.png=cat", .options.labels = "labels.csv"},
        {files, "> credits.csv\nid,author,year\na,Ann,2001\nb,Bo,2002\nc,Ann,2003\n", by_folder,
         .remark = "pass --labels"},
        {files, "id,label,split\na,x,train\nb,x,test\nc,y,train\n",
         .expected = "x/a.png=x y/c.png=y | test: x/b.png=x"},
        {files, "> metadata.csv\nid,dx\na,cat\nb,dog\nc,cat\n",
         .expected = "!can be read in two ways"},
        {files, "> metadata.csv\nid,dx,age\na,cat,3\nb,dog,4\nc,cat,5\n",
         .expected = "!If the folders are the classes"},
        {files, "id,label,split\na,0,train\nb,0,test\nc,1,train\n",
         .expected = "!has splits or groups, but"},
        {files, "> split.csv\nid,split\na,train\nb,test\nc,train\n",
         .expected = "x/a.png=x y/c.png=y | test: x/b.png=x"},
        {files, "> split.csv\nid,split\na,train\nb,test\n",
         .expected = "!give it a column of labels"},
        {files, "> people.csv\nid,who\na,A\nb,A\nc,B\n", by_folder, .options.group_column = "who"},
        {files, NULL, "!no table here lists image files", .options.group_column = "patient"},
    };
    CHECK(cases);
}

static void own_tables_are_no_labels(void **state)
{
    static const char files[] = "train/cat/a.png train/dog/b.png test/1.png test/2.png",
                      by_folder[] = "train/cat/a.png=cat train/dog/b.png=dog",
                      answers[] =
                          "input,index,class,probability\ntest/1.png,0,dog,1\ntest/2.png,0,cat,1\n";
    static const reading_case cases[] = {
        {files, answers, .expected = by_folder},
        {"test/1.png test/2.png", answers, "test/1.png=dog test/2.png=cat",
         .options.labels = "labels.csv"},
        {ABC,
         "\xef\xbb\xbf;\"input\";index;class\n0;a.png;0;dog\n1;b.png;0;cat\n"
         "> meta/all.csv\nid,label\na,cat\nb,dog\nc,cat\n",
         .expected = PETS},
        {"1.png 2.png",
         "> run.csv\nstep,epoch,loss,learning_rate,seconds\n1,1,3,4,5\n2,1,3,4,5\n"
         "> pets.csv\nid,label\n1,cat\n2,dog\n",
         .expected = "1.png=cat 2.png=dog"},
    };
    CHECK(cases);
}

static void blanks_and_minus_ones(void **state)
{
    enum { NO = PLEAT_MARK_NO, SKIP = PLEAT_MARK_SKIP, YES = PLEAT_MARK_YES };
    static const char files[] = ABC " d.png e.png",
                      table[] = "id,x,y\na,1.0,-1.0\nb,0.0,1.0\nc,1.0,\nd,,\ne,1.0,1.0\n";
    static const reading_case cases[] = {
        {files, table,
         "!line 2: column 'y' has '-1', which could mean no or unknown, since other cells have 0; "
         "say what -1 means with --uncertain no, yes or skip, and what blanks mean",
         .options.skip_bad_files = 1},
        {files, table, "!line 4: column 'y' is blank", .options.uncertain = NO},
        {files, table, "a.png=x+y+ b.png=y+ c.png=x+ d.png= e.png=x+y+",
         .options = {.blanks = NO, .uncertain = YES}},
        {files, table, "a.png=x+ b.png=y+ e.png=x+y+",
         .options = {.task = PLEAT_TASK_MULTILABEL, .blanks = SKIP, .uncertain = NO},
         .remark = "2 images have no label"},
        {files, table, "a.png=0 b.png=1 c.png=0 d.png=0 e.png=1",
         .options = {.label_column = "y", .blanks = NO, .uncertain = NO}},
        {files, table, "b.png=1 e.png=1",
         .options = {.label_column = "y", .blanks = SKIP, .uncertain = SKIP}},
        {files, table, "!unless --blanks no makes it 0", .options.label_column = "y"},
        {ABC, "id,y,split\na,1,train\nb,,train\nc,,test\n", "a.png=1 b.png=0",
         .options.blanks = NO},
    };
    CHECK(cases);
}

static void splits_from_lists_of_files(void **state)
{
#define TABLE "id,label\na,cat\nb,dog\nc,cat\n"
    static const char lists[] = TABLE "> train_val_list.txt\na.png\nb.png\n> test_list.txt\nc.png";
    static const reading_case cases[] = {
        {ABC, lists, .expected = "a.png=cat b.png=dog | test: c.png=cat"},
        {ABC, lists, "a.png=cat b.png=dog | test: c.png=cat", .options.labels = "labels.csv"},
        {ABC, lists, PETS, .options.split_column = "none"},
        {ABC, TABLE "> trainval.txt\na.png\nb.png\n> val.txt\nb.png\n",
         "a.png=cat c.png=cat | val: b.png=dog", .remark = "lack 1 of its rows"},
        {ABC, TABLE "> test_1.txt\na.png\n> test_2.txt\nb.png\n",
         .expected = "!list different images"},
        {ABC, TABLE "> test_notes.txt\nnothing yet\n", .expected = PETS},
    };
    CHECK(cases);
}

static void labels_in_names(void **state)
{
    static const char named[] = "train/cat.0.jpg train/dog.1.jpg test1/0.jpg";
    static const reading_case cases[] = {
        {named, NULL, .expected = "!pass --label-pattern '{label}.*'"},
        {named, NULL, "train/cat.0.jpg=cat train/dog.1.jpg=dog",
         .options.label_pattern = "{label}.*", .remark = "test1/0.jpg"},
        {"cat_1.png dog_2.png", NULL, .expected = "!pass --label-pattern '{label}_*'"},
        {"1_cat.png 2_dog.png", NULL, "1_cat.png=cat 2_dog.png=dog",
         .options.label_pattern = "*_{label}.*"},
        {"beagle_1.png great_dane_2.png", NULL, "!could be 'great' or 'great_dane'",
         .options.label_pattern = "{label}_*"},
        {"cat_1.png dog_left_2.png", NULL, "cat_1.png=cat dog_left_2.png=dog",
         .options = {.label_pattern = "{label}_*", .exact_labels = 1}},
        {"pug_p1.png great_dane_p2.png", NULL, "!could be 'great' or 'great_dane'",
         .options.label_pattern = "{label}_{group}"},
        {"img_1_cat.png img_2_dog.png", NULL, "!could be '1_cat' or 'cat'",
         .options.label_pattern = "*_{label}"},
        {"img_1_cat.png img_2_dog.png", NULL, "img_1_cat.png=cat img_2_dog.png=dog",
         .options.label_pattern = "*_*_{label}"},
        {"25_0_1_9.png 3_1_2_9.png", NULL, "25_0_1_9.png=0 3_1_2_9.png=1",
         .options.label_pattern = "*_{label}_*"},
        {"12cat.png 7dog.png", NULL, "12cat.png=cat 7dog.png=dog",
         .options.label_pattern = "#{label}"},
        {"cat/1.png dog/2.png logo.png", NULL, "cat/1.png=cat dog/2.png=dog",
         .options.label_pattern = "{label}/*", .remark = "logo.png"},
        {"cat_left_1.png dog_left_2.png", NULL, "!could be 'cat' or 'cat_left'",
         .options.label_pattern = "{label}_*"},
        {"cat_1.png cat_copy_2.png dog_3.png", NULL, "!could be 'cat' or 'cat_copy'",
         .options.label_pattern = "{label}_*"},
        {"cat_left_1.png dog_left_2.png", NULL, "cat_left_1.png=cat dog_left_2.png=dog",
         .options.label_pattern = "{label}_*_*"},
        {"red_fox_1.png sea_cow_2.png", NULL, "red_fox_1.png=red_fox sea_cow_2.png=sea_cow",
         .options.label_pattern = "{label}_#.png"},
        {"25_0_1.png 3_1_2.png", NULL, "25_0_1.png=(25) 3_1_2.png=(3)",
         .options = {.label_pattern = "{label}_*", .task = PLEAT_TASK_REGRESSION}},
        {"art/cat/1.png art/dog/1.png pen/cat/1.png", NULL,
         "art/cat/1.png=cat art/dog/1.png=dog pen/cat/1.png=cat",
         .options.label_pattern = "{label}/*"},
        {"train/cat.0.jpg val/dog.1.jpg", NULL, "train/cat.0.jpg=cat | val: val/dog.1.jpg=dog",
         .options.label_pattern = "{label}.?"},
        {"cat.0.jpg dog.1.jpg logo.png", NULL, "!logo.png: its name does not fit",
         .options.label_pattern = "{label}.*"},
        {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.png", NULL,
         "!no image has a name that fits",
         .options.label_pattern = "*a*a*a*a*a*a*a*a*a*a*a*a*{label}b"},
        {named, NULL, "!must have {label} once", .options.label_pattern = "{class}.*"},
    };
    CHECK(cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_name_files),
        cmocka_unit_test(tables_as_people_save_them),
        cmocka_unit_test(several_labels_for_an_image),
        cmocka_unit_test(the_header_says_whether_spaces_part_labels),
        cmocka_unit_test(only_the_task_tells_a_row_for_each_label_from_slips),
        cmocka_unit_test(numbers_for_an_image),
        cmocka_unit_test(splits_from_columns_tables_and_folders),
        cmocka_unit_test(class_folders_beside_a_table),
        cmocka_unit_test(own_tables_are_no_labels),
        cmocka_unit_test(blanks_and_minus_ones),
        cmocka_unit_test(splits_from_lists_of_files),
        cmocka_unit_test(labels_in_names),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
