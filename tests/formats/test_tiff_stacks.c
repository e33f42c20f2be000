/* The axes of stacks of pages, as ImageJ, tifffile and OME describe them. */
#include "tiff_files.h"

static void assert_pages(const char *shape, const char *order)
{
    double expected[6 * 16];
    const int64_t count = 6 * (int64_t)strlen(order);
    for (int64_t i = 0; i < count; i++)
        expected[i] = (double)strtol((char[]){order[i / 6], '\0'}, NULL, 16);
    assert_reads_as(shape, 0, expected, count);
}

static void a_hyperstack_keeps_its_axes_and_spacing(void **state)
{
    write_stack(12,
                "ImageJ=1.54f\nimages=12\nchannels=2\nslices=3\nframes=2\nhyperstack=true\n"
                "unit=\xb5m\nyunit=mm\nspacing=0.3\nmin=0\nmax=11\nxorigin=1\n",
                ORIENTATION_RIGHTTOP);
    assert_pages("2x3x2x3x2", "0123456789ab");
    assert_string_equal(result_text(TIFFTAG_IMAGEDESCRIPTION),
                        "ImageJ=1.11a\nimages=12\nchannels=2\nslices=3\nframes=2\nhyperstack=true\n"
                        "unit=mm\nyunit=\\u00B5m\nspacing=0.3\nxorigin=2\nyorigin=1\n");
    /* ImageJ reads only the first directory, and then the pixels of all pages in one piece. */
    char *bytes = read_file("out.tif", NULL);
    TIFF *tiff = open_result();
    for (int i = 0; i < 12 * 6; i++)
        assert_int_equal(((float *)(bytes + TIFFGetStrileOffset(tiff, 0)))[i], i / 6);
    TIFFClose(tiff);
    free(bytes);

    ASSERT_OK(filter("sobel", "out.tif"));
    assert_shape("2x2x3x2x3x2");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION),
                    "{\"shape\":[2,2,3,2,3,2],\"axes\":\"QTZCYX\",");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION), "\"spacing\":0.2999");
}

static void a_shape_from_tifffile_is_kept(void **state)
{
    static const char *const cases[][2] = {
        {"{\"shape\": [2, 1, 3, 2, 3, 1], \"axes\": \"TCZYXS\", \"gain\": 2}", "2x1x3x2x3"},
        {"{\"shape\": [3, 2, 2, 3], \"mean\": NaN}", "3x2x2x3"},
        {"shape=(3, 2, 2, 3)", "3x2x2x3"},
        {"{\"shape\": [5, 2, 2, 3]}", "6x2x3"},
        {"{\"shape\": [2, 3, 9, 9]}", "6x2x3"},
        {"ImageJ=1.54f\nimages=8\nchannels=2\nslices=4\n", "6x2x3"},
        {"ImageJ=1.54f\nimages=6\nchannels=2\nslices=3\norder=zct\n", "2x3x2x3"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_stack(6, cases[i][0], 1);
        assert_pages(cases[i][1], "012345");
        if (i == 0)
            assert_string_equal(result_text(TIFFTAG_IMAGEDESCRIPTION),
                                "{\"shape\":[2,1,3,2,3],\"axes\":\"TCZYX\",\"gain\":2}");
    }
    write_stack(6, "{\"shape\": [6, 2, 3], \"axes\": \"YXC\"}", 1);
    assert_refused(PLEAT_ERROR_UNSUPPORTED, "in.tif: its ImageDescription has the axes YXC");
    write_stack(1, "{\"shape\": [1, 1, 1, 1, 1, 1, 2, 3]}", 1);
    ASSERT_FAILS(filter("sobel", "out.npy"), PLEAT_ERROR_UNSUPPORTED, "limit of 8 axes");
}

#define OME(images) "<?xml version='1.0'?><!-- <Pixels> --><ome:OME>" images "</ome:OME>"
#define OME_IMAGE(sizes, inside)                                                                \
    "<Image Name='a \"b\" > c'><Pixels DimensionOrder=\"XYZCT\" SizeX=\"3\" SizeY=\"2\" " sizes \
    " PhysicalSizeX=\"0.5\">" inside "</Pixels></Image>"

static void ome_planes_are_found_where_the_xml_says(void **state)
{
    write_stack(6,
                OME(OME_IMAGE("SizeZ='3' SizeC='2' SizeT='1'",
                              "<Channel Name='DAPI'><LightPath/></Channel><Channel Name='GFP'/>"
                              "<TiffData FirstC='1' PlaneCount='3'/><TiffData IFD='5'/>"
                              "<TiffData FirstZ='1' IFD='3' PlaneCount='2'/>")),
                ORIENTATION_LEFTTOP);
    assert_pages("2x3x3x2", "534012");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION),
                    "Name='a \"b\" > c'><Pixels ID=\"Pixels:0\" Type=\"float\"");
    ASSERT_CONTAINS(
        result_text(TIFFTAG_IMAGEDESCRIPTION),
        "SizeT=\"1\" PhysicalSizeY=\"0.5\"><Channel Name='DAPI'/><Channel Name='GFP'/>");

#define THREE "SizeZ='3' SizeC='1' SizeT='1'"
    write_stack(
        6,
        OME(OME_IMAGE(THREE, "<TiffData IFD='3' PlaneCount='3'/>") OME_IMAGE(THREE, "<TiffData/>")),
        1);
    assert_pages("2x3x2x3", "345012");
    /* One file of a set, whose XML tells of them all. */
    write_stack(3, OME(OME_IMAGE("SizeZ='3' SizeC='2' SizeT='1'", "<TiffData PlaneCount='3'/>")),
                1);
    assert_pages("3x2x3", "012");
}

/* With the directory first, as such stacks have it. */
static void write_one_header(const char *description, int metamorph_planes, uint8_t pages)
{
    const page_style s = GREY(2, 3, 8, .strip_rows = 1);
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description);
    const double rationals[16] = {0};
    assert_true(tiff_set_tag(tiff, TAG_METAMORPH_PLANES, TIFF_RATIONAL,
                             (tag_values){rationals, metamorph_planes}));
    assert_true(TIFFDeferStrileArrayWriting(tiff) && TIFFWriteCheck(tiff, false, "") &&
                TIFFWriteDirectory(tiff) && TIFFSetDirectory(tiff, 0) &&
                TIFFForceStrileArrayWriting(tiff));
    for (uint32_t y = 0; y < 2; y++)
        TIFFWriteRawStrip(tiff, y, (uint8_t[3]){0}, 3);
    TIFFClose(tiff);
    FILE *file = fopen("in.tif", "ab");
    for (int i = 6; i < 6 * pages; i++)
        fputc(i / 6, file);
    fclose(file);
}

static void pages_behind_one_header_are_all_read(void **state)
{
    write_one_header("{\"shape\": [10, 2, 3], \"truncated\": true}", 0, 10);
    assert_pages("10x2x3", "0123456789");
    write_one_header("ImageJ=1.54f\nimages=10\nchannels=2\nframes=5\n", 0, 10);
    assert_pages("5x2x2x3", "0123456789");
    write_one_header("Exposure: 10 ms", 10, 10);
    assert_pages("10x2x3", "0123456789");
    write_one_header("ImageJ=1.54f\nimages=10\n", 0, 9);
    assert_refused(PLEAT_ERROR_DATA, "truncated TIFF, with 9 of the 10 pages");
    write_one_header("{\"shape\": [10, 3, 2], \"truncated\": true}", 0, 10);
    assert_refused(PLEAT_ERROR_DATA, "tells of unlisted pages");
    /* The directory follows the pixels, so the description is left over from another file. */
    write_stack(1, "ImageJ=1.54f\nimages=10\n", 1);
    assert_pages("2x3", "0");
}

static void arrays_of_many_axes_keep_them(void **state)
{
    uint8_t counting[12];
    for (uint8_t i = 0; i < 12; i++)
        counting[i] = i;
    write_npy("in.tif", "|u1", "True", "(2, 3, 2, 1, 1)", counting, sizeof counting);
    assert_reads_as("2x3x2x1x1", 0, DOUBLES(0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hyperstack_keeps_its_axes_and_spacing),
        cmocka_unit_test(a_shape_from_tifffile_is_kept),
        cmocka_unit_test(ome_planes_are_found_where_the_xml_says),
        cmocka_unit_test(pages_behind_one_header_are_all_read),
        cmocka_unit_test(arrays_of_many_axes_keep_them),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_scratch_folder);
}
