#include "html.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char style[] =
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2430;max-width:1080px;margin:2em "
    "auto;padding:0 1em}"
    "svg{width:520px;max-width:100%}svg text{font-size:12px;fill:#556}"
    "figure{margin:0 0 1.5em}img{max-width:100%}"
    ".wall{display:flex;flex-wrap:wrap;gap:0 20px}.wall "
    "figure{width:160px;font-size:13px;overflow-wrap:anywhere}"
    ".wall img{width:160px;height:160px;object-fit:contain;background:#e3e6ea}"
    "table{border-collapse:collapse;margin-bottom:1em}td,th{padding:3px 10px;text-align:left}"
    "tr+tr{border-top:1px solid #e3e6ea}.n{text-align:right;font-variant-numeric:tabular-nums}"
    ".grid{overflow-x:auto}.grid td{text-align:center;padding:4px;min-width:2.4em}"
    ".grid .up{writing-mode:vertical-rl;transform:rotate(180deg);padding:6px "
    "4px;vertical-align:middle}";

void html_text(FILE *out, const char *text)
{
    const printable_text safe = printable(text);
    for (const char *c = safe.chars; *c; c++) {
        if (*c == '<' || *c == '>' || *c == '&' || *c == '"' || *c == '\'')
            fprintf(out, "&#%d;", *c);
        else
            putc(*c, out);
    }
}

void html_png(FILE *out, const void *png, int64_t bytes, const char *description)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const unsigned char *from = png;
    fputs("<img alt=\"", out);
    html_text(out, description);
    fputs("\" src=\"data:image/png;base64,", out);
    for (int64_t at = 0; at < bytes; at += 3) {
        uint32_t group = 0;
        for (int i = 0; i < 3; i++)
            group = group << 8 | (at + i < bytes ? from[at + i] : 0);
        for (int i = 0; i < 4; i++)
            putc(at + i <= bytes ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
    fputs("\">", out);
}

pleat_status html_begin(html_page *page, const char *title, pleat_error *error)
{
    *page = (html_page){0};
    page->out = open_memstream(&page->text, &page->size);
    if (!page->out)
        return OUT_OF_MEMORY(error, "the report");
    fputs("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n<title>",
          page->out);
    html_text(page->out, title);
    fprintf(page->out, "</title>\n<style>%s</style>\n<h1>", style);
    html_text(page->out, title);
    fputs("</h1>\n", page->out);
    return PLEAT_OK;
}

pleat_status html_save(html_page *page, const char *path, pleat_error *error)
{
    fputs("</html>\n", page->out);
    const bool failed = ferror(page->out);
    const pleat_status status = fclose(page->out) != 0 || failed
                                    ? OUT_OF_MEMORY(error, "the report")
                                    : pleat_file_save(path, page->text, (int64_t)page->size, error);
    free(page->text);
    return status;
}

/* From values to pixels, with ticks at round numbers. */
typedef struct {
    double low, high, tick;
    double start, end;
} axis;

static axis axis_of(const chart *c, int which, double start, double end)
{
    axis a = {INFINITY, -INFINITY, 1, start, end};
    for (const series *s = c->lines; s < c->lines + c->count; s++) {
        for (int64_t i = 0; i < s->count; i++) {
            a.low = fmin(a.low, s->points[i][which]);
            a.high = fmax(a.high, s->points[i][which]);
        }
    }
    a.low = isfinite(a.low) ? a.low : 0;
    const double rough = (a.high > a.low ? a.high - a.low : 1) / 5,
                 decade = pow(10, floor(log10(rough)));
    a.tick = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : rough > decade ? 2 : 1);
    a.tick = which == 0 && c->doubling_x ? ceil(rough / 1.5) : a.tick;
    a.low = floor(a.low / a.tick) * a.tick;
    a.high = fmax(ceil(a.high / a.tick) * a.tick, a.low + a.tick);
    return a;
}

static double place(const axis *a, double value)
{
    return a->start + (value - a->low) / (a->high - a->low) * (a->end - a->start);
}

static void draw_series(FILE *out, const series *s, int index, int label_end, const axis *x,
                        const axis *y)
{
    static const char *const colours[] = {"#2b7bba", "#e07b22", "#3a9d5d", "#8c5cb5", "#1c2430"};
    enum { MOST_DOTS = 40 };
    const char *colour = colours[index % 5];
    fprintf(out, "<text x=\"%d\" y=\"18\" text-anchor=\"end\" style=\"fill:%s\">", label_end,
            colour);
    html_text(out, s->label);
    fprintf(out, "</text>\n<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.6\" points=\"",
            colour);
    for (int64_t i = 0; i < s->count; i++)
        fprintf(out, "%.1f,%.1f ", place(x, s->points[i][0]), place(y, s->points[i][1]));
    fputs("\"/>\n", out);
    for (int64_t i = 0; i < s->count && s->count <= MOST_DOTS; i++)
        fprintf(
            out,
            "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"%s\"><title>%.4g</title></circle>\n",
            place(x, s->points[i][0]), place(y, s->points[i][1]), colour, s->points[i][1]);
}

void html_chart(FILE *out, const chart *c)
{
    const axis x = axis_of(c, 0, 50, 500), y = axis_of(c, 1, 270, 32);
    fprintf(out,
            "<svg viewBox=\"0 0 520 310\" role=\"img\"><text x=\"50\" y=\"18\" "
            "font-weight=\"bold\">%s</text>"
            "<text x=\"275\" y=\"305\" text-anchor=\"middle\">%s</text>\n",
            c->title, c->x_label);
    for (int i = 0; i <= lround((x.high - x.low) / x.tick); i++)
        fprintf(out, "<text x=\"%.1f\" y=\"287\" text-anchor=\"middle\">%g</text>\n",
                place(&x, x.low + i * x.tick),
                c->doubling_x ? exp2(x.low + i * x.tick) : x.low + i * x.tick);
    for (int i = 0; i <= lround((y.high - y.low) / y.tick); i++) {
        const double value = y.low + i * y.tick, at = place(&y, value);
        fprintf(out,
                "<path d=\"M50 %.1fH500\" stroke=\"#e3e6ea\"/><text x=\"44\" y=\"%.1f\" "
                "text-anchor=\"end\">%g</text>\n",
                at, at + 4, value);
    }
    for (int i = 0, label_end = 505; i < c->count; i++) {
        draw_series(out, &c->lines[i], i, label_end, &x, &y);
        label_end -= 6 * (int)strlen(c->lines[i].label) + 18;
    }
    fputs("</svg>\n", out);
}
