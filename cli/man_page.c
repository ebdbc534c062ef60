#include "cli/manual.h"

static const char head[] =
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

static const char tail[] =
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
static void print_line(const char *before, const char *text, const char *after)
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

static void print_entry(const char *term, const char *help)
{
    print_line(".TP\n\\fB", term, "\\fR\n");
    print_line("", help, "\n");
}

static void print_command(const br_command *command)
{
    print_line(".SS bitroof ", command->name, "\n");
    print_line("", command->summary, ".\n");
    print_line(".PP\n\\fBbitroof ", command->name, "\\fR\n");
    print_line("", command->usage, "\n");
    br_list_flags(command, print_entry);
    if (command->aliases) {
        puts(".PP\nFrom the upstream scripts:");
        br_list_aliases(command, print_entry);
    }
    puts(".PP\nExamples:");
    for (const char *const *example = command->examples; *example; example++)
        print_line(".IP\nbitroof ", *example, "\n");
}

void br_print_man_page(const br_command *const *commands, int count)
{
    fputs(head, stdout);
    for (int i = 0; i < count; i++)
        print_command(commands[i]);
    fputs(tail, stdout);
}
