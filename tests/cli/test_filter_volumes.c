/* `pleat filter` on volumes, FITS and NIfTI: values, headers, kernels in files, and ranks. */
#include <fitsio.h>
#include <math.h>

#include "formats/scans/nifti_header.h"
#include "scan_files.h"
#include "shell.h"

enum { D = 9, H = 20, W = 14, VOXELS = D * H * W, T = 3, R = 4, S = 5, TAPS = T * R * S };
static float *voxels;

static void save(const char *path, pleat_tensor tensor)
{
    ASSERT_OK(pleat_tensor_save(path, &tensor, &last_error));
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    voxels = random_floats(VOXELS, &(rng){3});
    save("v.npy", (pleat_tensor){3, {D, H, W}, voxels});
    save("k.npy", (pleat_tensor){3, {T, R, S}, voxels});
    write_file("one.txt", "1\n", 2);
    succeed("$P filter v.npy k.npy --dims 3 --verify --out expected.npy");
    return 0;
}

static int tear_down(void **state)
{
    free(voxels);
    return leave_shell_folder(state);
}

static void assert_same_values(const char *path, const char *other, double tolerance)
{
    pleat_tensor a, b;
    ASSERT_OK(pleat_tensor_load(path, &a, &last_error));
    ASSERT_OK(pleat_tensor_load(other, &b, &last_error));
    assert_int_equal(a.rank, b.rank);
    assert_memory_equal(a.shape, b.shape, (size_t)a.rank * sizeof *a.shape);
    int64_t count;
    checked_product(a.shape, a.rank, &count);
    for (int64_t i = 0; i < count; i++)
        ASSERT_NEAR(a.values[i], b.values[i], tolerance);
    pleat_free(a.values);
    pleat_free(b.values);
}

static void assert_refused(const char *words, const char *message)
{
    char line[256];
    snprintf(line, sizeof line, "$P filter %s --out refused.npy", words);
    assert_int_not_equal(shell(line), 0);
    ASSERT_CONTAINS(err, message);
    succeed("test ! -e refused.npy");
}

static void three_axes_are_a_bank_unless_something_says_otherwise(void **state)
{
    succeed("$P filter v.npy k.npy --out o.npy");
    ASSERT_CONTAINS(out, "3x9x20x14");
    ASSERT_CONTAINS(err, "pass --dims 3");
    save("k4.npy", (pleat_tensor){4, {2, T, R, S}, voxels});
    succeed("$P filter v.npy k4.npy --mode valid --verify --out o.npy");
    ASSERT_CONTAINS(out, "2x7x17x10");
    save("channels.npy", (pleat_tensor){4, {D, H, W / 2, 2}, voxels});
    succeed("$P filter channels.npy k.npy --dims 3 --layout nhwc --mode full --verify --out o.npy");
    ASSERT_CONTAINS(out, "11x2x23x11");
    succeed("$P filter k4.npy sobel --dims 3 --mode full --verify --out o.npy");
    ASSERT_CONTAINS(out, "3x2x5x6x7");
    assert_refused("v.npy one.txt --dims 3", "has no depth");
    assert_refused("v.npy k4.npy --dims 2", "the kernel is 3-D");
    assert_refused("v.npy k.npy --axes xyz", "is for a NIfTI image");
    assert_refused("k.npy v.npy --dims 3 --mode valid",
                   "9x20x14 is larger than the image of 3x4x5");
}

static void kernels_come_from_tiff_fits_and_nifti(void **state)
{
    succeed("for F in tif fits fits.gz nii.gz; do $P filter k.npy one.txt --out k.$F && "
            "$P filter v.npy k.$F --dims 3 --out o.npy && cmp o.npy expected.npy || exit 1; done");
    succeed("$P filter v.npy k.nii.gz --out o.npy && cmp o.npy expected.npy");
    /* Python sizes its result by this. */
    pleat_filter_bank *bank;
    ASSERT_OK(pleat_filter_bank_open("k.nii.gz", &bank, &last_error));
    assert_true(pleat_filter_bank_depth(bank) == T && pleat_filter_bank_axis(bank) == 0);
    pleat_filter_bank_destroy(bank);
    assert_refused("v.npy k.tif", "pass --dims 3 for the first, or --dims 2");
    save("flat.npy", (pleat_tensor){4, {1, 1, R, S}, voxels});
    succeed("$P filter flat.npy one.txt --out flat.fits && $P filter v.npy flat.fits --out o.npy");
    ASSERT_CONTAINS(out, ": 9x20x14");
}

/* The passes of a named kernel, against all of its weights at once. */
static void named_kernels_have_a_depth(void **state)
{
    succeed("for J in 'gaussian:0.8 --boundary zero' 'box:4 --boundary mirror --flip' "
            "'gaussian:3x0x1 --boundary wrap' 'box:2x3x4 --mode full --boundary nearest --threads "
            "1 --memory 64K'; do "
            "$P filter v.npy $J --dims 3 --verify --out o.npy | grep -q separable || exit 1; done");
    succeed("J='v.npy gaussian:0.8x0.5x1 --boundary reflect'; $P filter $J --out 1.npy && "
            "$P filter $J --algo direct --out 2.npy");
    assert_same_values("1.npy", "2.npy", 1e-5);
    save("point.npy", (pleat_tensor){3, {1, 1, 1}, (float[]){1}});
    save("sobel.npy", (pleat_tensor){3,
                                     {3, 3, 3},
                                     (float[27]){-1, -2, -1, -2, -4, -2, -1, -2, -1, [18] = 1, 2, 1,
                                                 2, 4, 2, 1, 2, 1}});
    save("laplacian.npy",
         (pleat_tensor){
             3, {3, 3, 3}, (float[27]){[4] = 1, [10] = 1, [12] = 1, -6, 1, [16] = 1, [22] = 1}});
#define SPREAD "$P filter point.npy --dims 3 --mode full --flip "
    succeed(SPREAD "sobel-z --out 1.npy && " SPREAD "laplacian --out 2.npy");
    assert_same_values("1.npy", "sobel.npy", 0);
    assert_same_values("2.npy", "laplacian.npy", 0);
}

/* With halos above and beside it, one row of results would take 13 MB. */
static void a_wide_gaussian_needs_no_halo_beside_its_rows(void **state)
{
    save("small.npy", (pleat_tensor){2, {3, 4}, voxels});
    succeed("$P filter small.npy box:1500 --mode full --boundary wrap --memory 1M --out /dev/null");
    float *zeros = calloc((size_t)800 * 800, sizeof(float));
    memcpy(zeros + 9000, voxels, VOXELS * sizeof(float));
    save("wide.npy", (pleat_tensor){2, {800, 800}, zeros});
    free(zeros);
    succeed("$P filter wide.npy box:1449 --memory 6M --out o.npy");
    pleat_tensor saved;
    ASSERT_OK(pleat_tensor_load("o.npy", &saved, &last_error));
    double sum = 0;
    for (int i = 0; i < VOXELS; i++)
        sum += voxels[i];
    ASSERT_NEAR(saved.values[400 * 800 + 400] * 1449.0 * 1449, sum, 1e-2);
    assert_true(saved.values[799 * 800 + 400] == 0);
    pleat_free(saved.values);
    succeed(
        "$P filter small.npy gaussian:100000 --boundary reflect --memory 64K --verify --out o.npy");
}

static void the_least_memory_that_is_named_will_do(void **state)
{
    succeed("for K in gaussian:3x1x1 'gaussian:9x9x9 --boundary wrap' "
            "'k.npy --dims 3 --algo fft'; do "
            "J=\"$P filter v.npy $K --out /dev/null --memory\"; "
            "M=$($J 1K 2>&1 | sed 's/.*at least //;s/K//') && $J ${M}K && ! $J $((M - 1))K || "
            "exit 1; done");
}

/* Each pass flushes the product of its first weight, and loses 7e-5 of S with it. */
static void passes_share_the_bound_on_faint_voxels(void **state)
{
    enum { SIDE = 17 };
    float faint[SIDE * SIDE];
    for (int i = 0; i < COUNT_OF(faint); i++)
        faint[i] = 1e-34F;
    save("faint.npy", (pleat_tensor){3, {SIDE, 1, SIDE}, faint});
    succeed("$P filter faint.npy gaussian:2x0x2 --mode valid --verify --out o.npy");
}

static nifti_2_header header_of(const char *path, char extension[16])
{
    reader in;
    nifti_2_header fields;
    char flags[4];
    ASSERT_OK(reader_open(path, &in, &last_error));
    ASSERT_OK(nifti_read_fields(&in, &fields, &(nifti_kind){0}, &last_error));
    ASSERT_OK(reader_bytes(&in, flags, sizeof flags, &last_error));
    if (flags[0])
        ASSERT_OK(reader_bytes(&in, extension, 16, &last_error));
    reader_close(&in);
    return fields;
}

static void nifti_keeps_its_header_and_has_the_axes_of_nibabel(void **state)
{
    float reversed[TAPS];
    for (int i = 0; i < TAPS; i++)
        reversed[(i % S * R + i / S % R) * T + i / (R * S)] = voxels[i];
    save("xyz.npy", (pleat_tensor){3, {S, R, T}, reversed});
    write_nifti("v.nii",
                (nifti_style){{W, H, D},
                              .sform_code = 2,
                              .sform = {{2, 0, 0, 10}, {0, 3, 0, 20}, {0, 0, 4, 30}},
                              .padding = 16},
                voxels);
    succeed("printf '\\1\\0\\0\\0\\20\\0\\0\\0\\6\\0\\0\\0comment' | dd of=v.nii bs=1 seek=348 "
            "conv=notrunc && "
            "printf brain | dd of=v.nii bs=1 seek=148 conv=notrunc");
    succeed("$P filter v.nii k.npy --axes zyx --out o.npy && cmp o.npy expected.npy");
    succeed("$P filter v.nii xyz.npy --verify --out o.nii.gz && "
            "$P filter o.nii.gz one.txt --axes zyx --out o.npy && cmp o.npy expected.npy");
    succeed("$P filter v.nii one.txt --out o.npy && grep -aq \"True , 'shape': (14, 20, 9\" o.npy");
    succeed("$P filter v.nii gaussian:1x0x2 --axes zyx --out 1.nii && $P filter v.nii "
            "gaussian:2x0x1 --out 2.nii && cmp 1.nii 2.nii");

    succeed("$P filter v.nii xyz.npy --mode valid --out o.nii");
    char extension[16] = "";
    const nifti_2_header f = header_of("o.nii", extension);
    assert_true(f.dim[0] == 3 && f.dim[1] == W - 4 && f.dim[2] == H - 3 && f.dim[3] == D - 2);
    assert_true(f.sform_code == 2 && f.srow_x[3] == 14 && f.srow_y[3] == 26 && f.srow_z[3] == 34);
    assert_string_equal(f.descrip, "brain");
    assert_memory_equal(extension + 8, "comment", 7);

    const int16_t stored[] = {1, 2, 3, 4, 5, 6, 7, 8};
    write_nifti("t.nii.gz",
                (nifti_style){{1, 2, 2, 2}, DT_INT16, 2, true, true, 0.5, .intercept = 1}, stored);
    succeed("$P filter t.nii.gz box:2x1x1 --axes zyx --out o.nii");
    assert_scan("o.nii", (scan_options){0}, "2x2x2x1",
                (float[]){0.75F, 1, 2, 2.5F, 1.75F, 2, 4, 4.5F});
}

/* `name` may ask CFITSIO for compression. Extensions have 16-bit pixels, scaled, with one blank. */
static void write_fits(const char *name, const char *const *extensions)
{
    int code = 0;
    fitsfile *file;
    fits_create_file(&file, name, &code);
    fits_create_img(file, BYTE_IMG, 0, NULL, &code);
    fits_write_key_str(file, "TELESCOP", "Hooker", "", &code);
    for (; *extensions; extensions++) {
        short stored[VOXELS];
        for (int i = 0; i < VOXELS; i++)
            stored[i] = (short)(i == 5 ? -7 : i);
        fits_create_img(file, SHORT_IMG, 3, (long[]){W, H, D}, &code);
        fits_write_img(file, TSHORT, 1, VOXELS, stored, &code);
        fits_write_key_str(file, "EXTNAME", *extensions, "", &code);
        fits_write_key_dbl(file, "BSCALE", 0.5, -9, "", &code);
        fits_write_key_dbl(file, "BZERO", 100, -9, "", &code);
        fits_write_key_lng(file, "BLANK", -7, "", &code);
        fits_write_key_str(file, "BUNIT", "Jy", "", &code);
        fits_write_key_dbl(file, "CRPIX1", 7.25, -9, "", &code);
        fits_write_key_dbl(file, "CRPIX2A", 3, -9, "", &code);
        fits_write_key_str(file, "CTYPE3", "FREQ", "", &code);
        fits_write_chksum(file, &code);
    }
    fits_close_file(file, &code);
    assert_int_equal(code, 0);
}

static double key_of(const char *hdu, const char *key)
{
    int code = 0;
    double value = NAN;
    fitsfile *file;
    assert_int_equal(fits_open_file(&file, hdu, READONLY, &code), 0);
    fits_read_key_dbl(file, key, &value, NULL, &(int){0});
    fits_close_file(file, &code);
    return value;
}

static void fits_is_read_as_it_means_and_keeps_its_header(void **state)
{
    write_fits("!s.fits", (const char *[]){"ERR", "SCI", NULL});
    write_fits("!s.fits.fz[compress]", (const char *[]){"SCI", NULL});
    succeed(
        "$P filter s.fits one.txt --out 1.npy && gzip -c s.fits >s.gz && cp s.fits 'a[1].fits' && "
        "head -c -100 s.fits >unpadded && for F in s.fits.fz s.gz 'a[1].fits' unpadded; do "
        "$P filter $F one.txt --out o.npy && cmp 1.npy o.npy || exit 1; done");
    pleat_tensor saved;
    ASSERT_OK(pleat_tensor_load("1.npy", &saved, &last_error));
    for (int i = 0; i < VOXELS; i++)
        assert_true(i == 5 ? isnan(saved.values[i]) : saved.values[i] == 100 + 0.5F * (float)i);
    pleat_free(saved.values);

    for (int packed = 0; packed < 2; packed++) {
        succeed(packed ? "$P filter s.fits.fz k.npy --dims 3 --mode valid --verify --out o.fits"
                       : "$P filter s.fits k.npy --dims 3 --mode valid --verify --out o.fits");
        assert_true(key_of("o.fits[SCI]", "BITPIX") == -32 &&
                    key_of("o.fits[SCI]", "NAXIS3") == D - 2);
        assert_true(key_of("o.fits[SCI]", "CRPIX1") == 5.25 &&
                    key_of("o.fits[SCI]", "CRPIX2A") == 1);
        assert_true(key_of("o.fits[SCI]", "CRPIX3") == -1);
        succeed("grep -aq \"TELESCOP= 'Hooker\" o.fits && grep -aq \"BUNIT   = 'Jy\" o.fits && "
                "! grep -aqE 'BZERO|BLANK|CHECKSUM|ZIMAGE|TFORM' o.fits && test $(($(wc -c "
                "<o.fits) % 2880)) = 0");
    }

    write_fits("!chips.fits", (const char *[]){"CCD1", "CCD2", NULL});
    assert_refused("chips.fits sobel", "has images in HDU 1 (CCD1), 2 (CCD2); pass --hdu");
    succeed(
        "$P filter chips.fits sobel --hdu ccd2 --out 1.fits && $P filter chips.fits sobel --hdu 2 "
        "--out 2.fits && cmp 1.fits 2.fits && grep -aq CCD2 1.fits");
    succeed("head -c -3000 s.fits >cut.fits && head -c 1000 s.fits >stub.fits");
    assert_refused("cut.fits sobel", "truncated FITS file");
    assert_refused("stub.fits sobel", "truncated FITS file");
    write_fits("!none.fits", (const char *[]){NULL});
    assert_refused("none.fits sobel", "holds no image");
}

static void ranks_write_the_same_volume(void **state)
{
    need_mpi();
    save("k4.npy", (pleat_tensor){4, {2, T, R, S}, voxels});
#define JOB "filter v.npy --deterministic --threads 1 --boundary reflect --verify "
    succeed("$P " JOB "k4.npy --algo fft-16 --out 1.fits && " MPIRUN " 4 $P " JOB
            "k4.npy --algo fft-16 --parallel filter=2,spatial=2 --out 4.fits && cmp 1.fits 4.fits");
    succeed("$P " JOB "gaussian:1x1x1 --out 1.nii.gz && " MPIRUN " 3 $P " JOB
            "gaussian:1x1x1 --parallel spatial=3 --out 3.nii.gz && cmp 1.nii.gz 3.nii.gz");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_axes_are_a_bank_unless_something_says_otherwise),
        cmocka_unit_test(kernels_come_from_tiff_fits_and_nifti),
        cmocka_unit_test(named_kernels_have_a_depth),
        cmocka_unit_test(a_wide_gaussian_needs_no_halo_beside_its_rows),
        cmocka_unit_test(the_least_memory_that_is_named_will_do),
        cmocka_unit_test(passes_share_the_bound_on_faint_voxels),
        cmocka_unit_test(nifti_keeps_its_header_and_has_the_axes_of_nibabel),
        cmocka_unit_test(fits_is_read_as_it_means_and_keeps_its_header),
        cmocka_unit_test(ranks_write_the_same_volume),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
