/* --help and the man page, which lay out the same entries. */
#include "cli/manual.h"

enum { HELP_COLUMN = 26, LEAST_GAP = 2 };

typedef void entry_printer(const char *term, const char *help);

static void list_flags(const br_command *command, entry_printer *print)
{
    for (const br_flag *const *table = command->flags; *table; table++) {
        for (const br_flag *flag = *table; flag->name; flag++) {
            g_autofree char *term =
                g_strconcat("--", flag->name, flag->value ? " " : "", flag->value, NULL);
            g_autofree char *help = br_help_of(flag);
            print(term, help);
        }
    }
}

static void list_flag_alias(const br_alias *alias, entry_printer *print)
{
    g_auto(GStrv) means = g_strsplit(alias->means, " ", -1);
    g_autofree char *term = g_strconcat(br_dashes(alias->name), alias->name, NULL);
    g_autofree char *joined = g_strjoinv(" --", means);
    g_autofree char *help = g_strconcat("--", joined, NULL);
    print(term, help);
}

static void add_item(GString *list, const char *dashes, const char *item)
{
    g_string_append_printf(list, "%s%s%s", list->len ? ", " : "", dashes, item);
}

/* Neighbours that rename items of one flag share an entry. Returns the last of them. */
static const br_alias *list_value_aliases(const br_alias *first, entry_printer *print)
{
    g_autofree char *term = g_strdup_printf("--%s also takes", first->name);
    g_autoptr(GString) items = g_string_new(NULL);
    const br_alias *alias = first;
    for (; br_is_value_alias(alias) && br_same_name(alias->name, first->name); alias++)
        add_item(items, "", alias->value);
    print(term, items->str);
    return alias - 1;
}

static void list_aliases(const br_command *command, entry_printer *print)
{
    g_autoptr(GString) ignored = g_string_new(NULL), refused = g_string_new(NULL);
    for (const br_alias *const *table = command->aliases; *table; table++) {
        for (const br_alias *alias = *table; alias->name; alias++) {
            if (alias->kind == BR_FLAG_ALIAS)
                list_flag_alias(alias, print);
            else if (br_is_value_alias(alias))
                alias = list_value_aliases(alias, print);
            else
                add_item(alias->kind == BR_REFUSED ? refused : ignored, br_dashes(alias->name),
                         alias->name);
        }
    }
    if (ignored->len)
        print("No meaning here", ignored->str);
    if (refused->len)
        print("Not supported", refused->str);
}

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

void br_print_overview(const br_command *const *commands)
{
    const char *first_example = commands[0]->examples[0];
    puts("bitroof tells you what low precision buys on your hardware.\n\n"
         "Usage: bitroof COMMAND [FLAGS]\n\nCommands:");
    for (const br_command *const *command = commands; *command; command++)
        print_entry((*command)->name, (*command)->summary);
    printf("\nStart with:\n  bitroof %s\n\n", first_example);
    puts("`bitroof COMMAND --help` shows a command's flags, and `bitroof --version` the version.\n"
         "`bitroof --man` prints the man page, and `bitroof --completion SHELL` tab completion.");
}

void br_print_help(const br_command *command)
{
    printf("%s.\n\nUsage: bitroof %s %s\n\nFlags:\n", command->summary, command->name,
           command->usage);
    list_flags(command, print_entry);
    if (command->aliases) {
        puts("\nFrom the upstream scripts:");
        list_aliases(command, print_entry);
    }
    puts("\nExamples:");
    for (const char *const *example = command->examples; *example; example++)
        printf("  bitroof %s\n", *example);
}

static const char man_page_head[] =
    ".TH BITROOF 1 \"\" \"bitroof " BITROOF_VERSION "\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "bitroof \\- predict and measure what low precision buys on your hardware\n"
    ".SH SYNOPSIS\n"
    ".B bitroof\n.I COMMAND\n.RI [ FLAGS ]\n.br\n"
    ".B bitroof \\-\\-help | \\-\\-version | \\-\\-man | \\-\\-completion\n.I SHELL\n"
    ".SH DESCRIPTION\n"
    "bitroof predicts the gain of fp8, fp4 or int8 over bf16 for each linear layer of a model,\n"
    "measures it with its own kernels, and checks the results.\n"
    ".PP\n"
    "A value that ends in ,.. is a list with commas, and lists multiply. 4k is 4096.\n"
    "In flags and names, \\- and _ are the same.\n"
    "Results go to standard output, and progress and warnings to standard error.\n"
    ".SH COMMANDS\n";

static const char man_page_tail[] =
    ".SH EXIT STATUS\n"
    ".TP\n0\nFine.\n"
    ".TP\n1\nA wrong result, or a regression.\n"
    ".TP\n2\nBad usage or input, sizes that cannot fit included.\n"
    ".TP\n3\nA missing device or instruction set, or a failing system.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B XDG_CACHE_HOME\nThe measured roofs are kept in its folder bitroof. The default is\n"
    "\\(ti/.cache.\n"
    ".TP\n.B BITROOF_CUDA_MODULE\nThe path of libbitroof_cuda.so, where it is not installed.\n"
    ".TP\n.B NO_COLOR\nTurns colour off.\n";

/* Keeps dashes and quotes as they are typed, so that they can be pasted. */
static void print_roff(const char *before, const char *text, const char *after)
{
    printf("%s\\&", before);
    for (; *text; text++) {
        switch (*text) {
        case '-': fputs("\\-", stdout); break;
        case '\\': fputs("\\e", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '`': fputs("\\(ga", stdout); break;
        default: putchar(*text); break;
        }
    }
    fputs(after, stdout);
}

static void print_roff_entry(const char *term, const char *help)
{
    print_roff(".TP\n\\fB", term, "\\fR\n");
    print_roff("", help, "\n");
}

static void print_roff_command(const br_command *command)
{
    print_roff(".SS bitroof ", command->name, "\n");
    print_roff("", command->summary, ".\n");
    print_roff(".PP\n\\fBbitroof ", command->name, "\\fR\n");
    print_roff("", command->usage, "\n");
    list_flags(command, print_roff_entry);
    if (command->aliases) {
        puts(".PP\nFrom the upstream scripts:");
        list_aliases(command, print_roff_entry);
    }
    puts(".PP\nExamples:");
    for (const char *const *example = command->examples; *example; example++)
        print_roff(".IP\nbitroof ", *example, "\n");
}

void br_print_man_page(const br_command *const *commands)
{
    fputs(man_page_head, stdout);
    for (; *commands; commands++)
        print_roff_command(*commands);
    fputs(man_page_tail, stdout);
}
