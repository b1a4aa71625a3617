#include "bench/chart.h"

#include "base/escape.h"

#include <math.h>
#include <string.h>

// In pixels. The font has one width, so that the names' room is known.
enum { LETTER = 7, ROW = 20, BAR = 14, MARGIN = 12, PLOT = 360, FIGURES = 34 * LETTER };

static double speed_up(const struct result *result) {
    return result->outcome == MEASURED ? result->unfused.seconds / result->fused.seconds : 0;
}

static void draw_heading(struct text *svg, const sinter_device *device, int top) {
    text_printf(svg, "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">Speed-up from fusion on %s: ", MARGIN, top + BAR - 3,
                device->info.name);
    text_add_escaped(svg, AS_XML, device->info.description);
    text_add(svg, "</text>\n");
}

// The dark tick marks the unfused speed.
static void draw_bar(struct text *svg, const struct result *result, int left, int top, double unit) {
    double length = unit * speed_up(result);
    text_printf(svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">", left - LETTER, top + BAR - 3);
    text_add_escaped(svg, AS_XML, result->name);
    text_printf(svg, "</text>\n<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", left, top, length,
                BAR, speed_up(result) < 1 ? "#d9822b" : "#4c8fd1");
    text_printf(svg, "<path d=\"M%.1f %dv%d\" stroke=\"#222\"/>\n", left + unit, top - (ROW - BAR) / 2, ROW);
    text_printf(svg, "<text x=\"%.1f\" y=\"%d\">%.2fx (%.1f to %.1f us)</text>\n", left + fmax(length, unit) + LETTER,
                top + BAR - 3, speed_up(result), result->unfused.seconds * 1e6, result->fused.seconds * 1e6);
}

void chart_speed_ups(const struct result *results, int count, struct text *svg) {
    double best = 1;
    int left = MARGIN, top = MARGIN;
    for (const struct result *result = results; result < results + count; result++) {
        best = fmax(best, speed_up(result));
        if (speed_up(result) > 0)
            left = (int)max64(left, MARGIN + LETTER * ((int64_t)strlen(result->name) + 1));
    }
    struct text body = {0};
    const sinter_device *device = NULL;
    for (const struct result *result = results; result < results + count; result++) {
        if (result->device != device) {
            draw_heading(&body, device = result->device, top);
            top += ROW;
        }
        if (speed_up(result) <= 0)
            continue;
        draw_bar(&body, result, left, top, PLOT / best);
        top += ROW;
    }
    text_printf(
        svg,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"monospace\" "
        "font-size=\"11.5\" fill=\"#222\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s</svg>\n",
        left + PLOT + FIGURES, top + MARGIN, text_string(&body));
    svg->failed |= body.failed;
    text_free(&body);
}
