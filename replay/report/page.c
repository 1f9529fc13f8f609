#include "replay/report/page.h"

#include <string.h>

#define BOLD "\033[1m"
#define RESET "\033[0m"

static const char *const tone_colors[] = {[CR_TONE_PLAIN] = "",
                                          [CR_TONE_GOOD] = "\033[32m",
                                          [CR_TONE_WARNING] = "\033[33m",
                                          [CR_TONE_BAD] = "\033[31m"};

/* Words such as all_reduce and 1.5 stay readable: they are no markup. */
static bool is_markup(const char *start, const char *at)
{
    static const char word[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    if (*at == '_')
        return at == start || !at[1] || !strchr(word, at[-1]) || !strchr(word, at[1]);
    if (*at == ':')
        return at[1] && at[1] != ' ';
    if (*at == '.')
        return at - start >= 3 && strncmp(at - 3, "www", 3) == 0;
    return strchr("\\`*[]<>|&~$!#@", *at) != NULL;
}

static void put_markdown(FILE *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (is_markup(text, at))
            putc('\\', out);
        putc(*at, out);
    }
}

static void take_line(void *context, const char *label, cr_tone tone, const char *text)
{
    const cr_page *page = context;
    if (page->markdown) {
        fprintf(page->out, "- **%s:** ", label);
        put_markdown(page->out, text);
        putc('\n', page->out);
    } else if (page->color) {
        fprintf(page->out, BOLD "%-10s" RESET " %s%s" RESET "\n", label, tone_colors[tone], text);
    } else {
        fprintf(page->out, "%-10s %s\n", label, text);
    }
}

cr_line_sink cr_page_lines(cr_page *page)
{
    return (cr_line_sink){take_line, page};
}

static size_t characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void put_text_row(const cr_page *page, const cr_table *table, const size_t *widths,
                         const cr_text *cells, const char *style)
{
    fputs(page->color ? style : "", page->out);
    int spaces = 0; /* held back, so that no line ends in any */
    for (size_t i = 0; i < table->column_count; i++) {
        if (!widths[i])
            continue;
        int padding = (int)(widths[i] - characters(cells[i].text));
        spaces += table->columns[i].left ? 0 : padding;
        if (cells[i].text[0]) {
            fprintf(page->out, "%*s%s", spaces, "", cells[i].text);
            spaces = 0;
        }
        spaces += 2 + (table->columns[i].left ? padding : 0);
    }
    fputs(page->color && *style ? RESET "\n" : "\n", page->out);
}

static void put_row(const cr_page *page, const cr_table *table, const size_t *widths, const cr_text *cells,
                    const char *style)
{
    if (!page->markdown) {
        put_text_row(page, table, widths, cells, style);
        return;
    }
    for (size_t i = 0; i < table->column_count; i++)
        if (widths[i]) {
            fputs("| ", page->out);
            put_markdown(page->out, cells[i].text);
            putc(' ', page->out);
        }
    fputs("|\n", page->out);
}

static cr_tone get_row(const cr_table *table, size_t row, cr_text *cells)
{
    for (size_t i = 0; i < table->column_count; i++)
        cells[i].text[0] = '\0';
    return table->row(table->context, row, cells);
}

void cr_page_table(const cr_page *page, const cr_table *table)
{
    size_t widths[CR_MOST_COLUMNS] = {0};
    cr_text cells[CR_MOST_COLUMNS];
    for (size_t row = 0; row < table->row_count; row++) {
        get_row(table, row, cells);
        for (size_t i = 0; i < table->column_count; i++)
            widths[i] = CR_MAX(widths[i], characters(cells[i].text));
    }
    for (size_t i = 0; i < table->column_count; i++) {
        snprintf(cells[i].text, sizeof cells[i].text, "%s", table->columns[i].title);
        widths[i] = widths[i] ? CR_MAX(widths[i], strlen(cells[i].text)) : 0;
    }
    put_row(page, table, widths, cells, BOLD);
    for (size_t i = 0; page->markdown && i < table->column_count; i++)
        fputs(!widths[i] ? "" : table->columns[i].left ? "|:--" : "|--:", page->out);
    fputs(page->markdown ? "|\n" : "", page->out);
    for (size_t row = 0; row < table->row_count; row++) {
        cr_tone tone = get_row(table, row, cells);
        put_row(page, table, widths, cells, tone_colors[tone]);
    }
}
