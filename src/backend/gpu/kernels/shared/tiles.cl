/* What Winograd and FFT convolution share: one channel of one tile of a tensor. */

typedef struct {
    int at, row, col, channel; /* at: the offset of the channel in the tile's image */
} tile;

DEVICE tile tile_of(tile_params p, int item)
{
    tile t;
    int group = t.channel = peel(&item, p.channels);
    const int channel = peel(&group, p.group_channels);
    int image = p.first_tile + item;
    t.col = p.left + peel(&image, p.across) * p.step_w;
    t.row = p.top + peel(&image, p.down) * p.step_h;
    t.at = p.start + image * p.at.image + group * p.group_stride + channel * p.at.channel;
    return t;
}

DEVICE bool has_pixel(tile_params p, tile t, int i, int j)
{
    return i < p.window_h && j < p.window_w && within(t.row + i, p.height) &&
           within(t.col + j, p.width);
}

DEVICE int pixel_at(tile_params p, tile t, int i, int j)
{
    return t.at + (t.row + i) * p.at.row + (t.col + j) * p.at.col;
}

/* It always loads, because a load that may be skipped costs a branch. */
DEVICE float read_pixel(tile_params p, tile t, int i, int j, const GLOBAL float *pixels)
{
    const bool exists = has_pixel(p, t, i, j);
    const float value = pixels[exists ? (unsigned)pixel_at(p, t, i, j) : 0];
    return exists ? value : 0;
}

DEVICE void write_pixel(tile_params p, tile t, int i, int j, float value, GLOBAL float *pixels)
{
    if (has_pixel(p, t, i, j)) {
        value += p.accumulate ? pixels[pixel_at(p, t, i, j)] : 0;
        pixels[pixel_at(p, t, i, j)] = p.relu ? rectify(value) : value;
    }
}
