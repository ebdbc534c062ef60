#include "report/html.h"

#include "io/json.h"
#include "page_files.h"
#include "report/registry.h"

static void write_element(FILE *stream, const char *opening, const char *text, const char *closing)
{
    if (!text || !*text)
        return;
    fputs(opening, stream);
    while (*text) {
        char shown[BR_SHOWN_BYTES] = "\n";
        text += *text == '\n' ? 1 : br_show_character(text, shown);
        fputs_unlocked(*shown == '<' ? "&lt;" : *shown == '&' ? "&amp;" : shown, stream);
    }
    fputs(closing, stream);
}

/* The scripts replace this. Mail programs and CI servers often block them. */
static void write_plain_page(FILE *stream, const br_report *report)
{
    const bool concludes = report->conclusion && *report->conclusion;
    write_element(stream, "<p class=\"subject\">", concludes ? report->title : NULL, "</p>\n");
    write_element(stream, "<h1 class=\"conclusion\">",
                  concludes ? report->conclusion : report->title, "</h1>\n");
    for (int64_t row = 0; row < report->caveats.row_count; row++)
        write_element(stream, "<p class=\"warning\">Note: ", br_caveat_at(report, row), ".</p>\n");
    fputs("<p class=\"warning\">The charts need JavaScript, which is off here. They need no "
          "network.</p>\n",
          stream);
    write_element(stream, "<pre class=\"card\">", report->text, "</pre>\n");
}

/* The scripts take each key's unit, heading and meaning from here. */
static void write_registry(FILE *stream)
{
    json_auto_t *keys = json_array();
    for (const br_key *key = br_keys; key->name; key++)
        json_array_append_new(keys, json_pack("[s{ssssss}]", key->name, "unit", key->unit_name,
                                              "heading", key->heading, "meaning", key->meaning));
    fputs("const KEYS = new Map(", stream);
    json_dumpf(keys, stream, JSON_COMPACT);
    fputs(");\n", stream);
}

void br_write_html(FILE *stream, const br_report *report)
{
    fputs(BR_PAGE_MARK "\n", stream);
    fwrite(page_head, 1, sizeof page_head, stream);
    fputs("<style>\n", stream);
    fwrite(page_style, 1, sizeof page_style, stream);
    fputs("</style>\n", stream);
    fwrite(page_body, 1, sizeof page_body, stream);
    write_plain_page(stream, report);
    fputs("</article></main></div>\n", stream);
    fputs(BR_PAGE_DATA "\n", stream);
    br_write_json(stream, report);
    fputs("</script>\n<script>\n\"use strict\";\n", stream);
    write_registry(stream);
    fwrite(page_script, 1, sizeof page_script, stream);
    fputs("</script>\n</html>\n", stream);
}
