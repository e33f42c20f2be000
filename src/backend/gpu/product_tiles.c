#include "backend/gpu/product_tiles.h"

#include "backend/gpu/sources.h"

const product_tile product_tiles[PRODUCT_TILES] = {
    {128, 128, 8, 8, 8, 2, 0.75}, {128, 64, 16, 8, 8, 2, 0.7}, {64, 64, 16, 4, 4, 2, 0.5},
    {128, 16, 16, 4, 4, 2, 0.3},  {32, 32, 16, 4, 4, 4, 0.3},
};

bool define_product(int variant, text_buffer *text)
{
    const int form = variant / 2 / PRODUCT_TILES % FORM_COUNT;
    const int type = variant / 2 / PRODUCT_TILES / FORM_COUNT;
    const product_tile *t = &product_tiles[variant / 2 % PRODUCT_TILES];
    const bool vectors = variant % 2;
    /* A gradient's addresses leave the largest tile too few registers for two groups. */
    const int resident = form == FORM_GRADIENT && t->n == 128 ? 1 : t->resident;
    DEFINE_CONSTANT(text, FORM_CORRELATE);
    DEFINE_CONSTANT(text, FORM_GRADIENT);
    DEFINE_CONSTANT(text, FORM_DENSE);
    text_append(text,
                "#define FORM %d\n#define VECTOR %d\n#define TILE_M %d\n#define TILE_N %d\n"
                "#define TILE_K %d\n#define REG_M %d\n#define REG_N %d\n#define RESIDENT %d\n",
                form, vectors ? 4 : 1, t->m, t->n, t->k, t->reg_m, t->reg_n, resident);
    text_append(text, "#define NARROW %d\n", type == VALUES_BF16);
    /* Each variant takes seconds to compile, so 16 bits have only a large tile and a small one. */
    if (type != VALUES_FP32)
        return type == VALUES_BF16 && form != FORM_DENSE &&
               (t->m == 32 || (vectors && t->m == 128 && t->n == 64));
    /* Scalar loads would not fit in the registers of the largest tile. */
    return form == FORM_DENSE ? t->m == 64 : vectors || t->n < 128;
}
