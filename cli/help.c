#include "cli/command.h"
#include "core/text.h"
#include "report/terminal.h"

#include <string.h>

enum { HELP_COLUMN = 26, LEAST_GAP = 2, TERM_BYTES = 64 };

static void print_entry(const char *term, const char *help)
{
    int column = printf("  %s", term);
    if (column + LEAST_GAP > HELP_COLUMN)
        column = printf("\n") - 1;
    while (*help) {
        const int length = (int)strcspn(help, " ");
        if (column + 1 + length > BR_LINE_WIDTH)
            column = printf("\n") - 1;
        column += printf("%*s%.*s", (int)br_max(HELP_COLUMN - column, 1), "", length, help);
        help += length + (help[length] == ' ');
    }
    puts("");
}

void br_print_overview(const br_command *const *commands, int count)
{
    puts("bitroof tells you what low precision buys on your hardware.\n\n"
         "Usage: bitroof COMMAND [FLAGS]\n\nCommands:");
    for (int i = 0; i < count; i++)
        print_entry(commands[i]->name, commands[i]->summary);
    printf("\nStart with:\n  bitroof %s\n\n", commands[0]->examples[0]);
    puts("`bitroof COMMAND --help` shows a command's flags, and `bitroof --version` the version.\n"
         "`bitroof --man` prints the man page, and `bitroof --completion SHELL` tab completion.");
}

typedef struct line {
    char text[512];
} line;

static void add_word(line *words, const char *separator, const char *dashes, const char *word,
                     int length)
{
    br_append_text(words->text, sizeof words->text, separator, "%s%.*s", dashes, length, word);
}

static void print_flag_alias(const br_alias *alias, br_entry_printer *print)
{
    line term = {""}, meaning = {""};
    add_word(&term, "", br_dashes(alias->name), alias->name, TERM_BYTES);
    for (const char *means = alias->means; *means; means += strspn(means, " ")) {
        const int length = (int)strcspn(means, " ");
        add_word(&meaning, " ", "--", means, length);
        means += length;
    }
    print(term.text, meaning.text);
}

/* Neighbours that rename items of one flag share an entry. */
static void print_table_aliases(const br_alias *alias, line *ignored, line *refused,
                                br_entry_printer *print)
{
    for (line items = {""}; alias->name; alias++) {
        if (alias->kind == BR_FLAG_ALIAS)
            print_flag_alias(alias, print);
        else if (br_is_value_alias(alias))
            add_word(&items, ", ", "", alias->value, TERM_BYTES);
        else
            add_word(alias->kind == BR_REFUSED ? refused : ignored, ", ", br_dashes(alias->name),
                     alias->name, TERM_BYTES);
        if (items.text[0] &&
            !(br_is_value_alias(&alias[1]) && br_same_name(alias[1].name, alias->name))) {
            char term[TERM_BYTES];
            snprintf(term, sizeof term, "--%s also takes", alias->name);
            print(term, items.text);
            items.text[0] = '\0';
        }
    }
}

void br_list_aliases(const br_command *command, br_entry_printer *print)
{
    line ignored = {""}, refused = {""};
    for (const br_alias *const *table = command->aliases; *table; table++)
        print_table_aliases(*table, &ignored, &refused, print);
    if (ignored.text[0])
        print("No meaning here", ignored.text);
    if (refused.text[0])
        print("Not supported", refused.text);
}

void br_list_flags(const br_command *command, br_entry_printer *print)
{
    for (const br_flag *const *table = command->flags; *table; table++) {
        for (const br_flag *flag = *table; flag->name; flag++) {
            char term[TERM_BYTES];
            snprintf(term, sizeof term, "--%s%s%s", flag->name, flag->value ? " " : "",
                     flag->value ? flag->value : "");
            print(term, flag->help);
        }
    }
}

void br_print_help(const br_command *command)
{
    printf("%s.\n\nUsage: bitroof %s %s\n\nFlags:\n", command->summary, command->name,
           command->usage);
    br_list_flags(command, print_entry);
    if (command->aliases) {
        puts("\nFrom the upstream scripts:");
        br_list_aliases(command, print_entry);
    }
    puts("\nExamples:");
    for (const char *const *example = command->examples; *example; example++)
        printf("  bitroof %s\n", *example);
}
