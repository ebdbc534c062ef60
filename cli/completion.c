/* Every shell gets the same table of offers: a pattern for the words typed so far, the word to
 * offer, and its help. Flags are offered only after a dash, so that files complete otherwise. */
#include "cli/manual.h"

#include <string.h>

typedef struct shell {
    const char *name;
    const char *before_table, *after_table;
} shell;

static const shell shells[] = {
    {"bash", "_bitroof() {\n    local offers=(",
     ")\n"
     "    local typed=\"${COMP_WORDS[*]:1:COMP_CWORD-1} \" word=${COMP_WORDS[COMP_CWORD]} i\n"
     "    COMPREPLY=()\n"
     "    for ((i = 0; i < ${#offers[@]}; i += 3)); do\n"
     "        [[ ${typed# } == ${offers[i]} && ${offers[i+1]} == \"$word\"* ]] || continue\n"
     "        [[ -z $word && ${offers[i+1]} == -* ]] || COMPREPLY+=(\"${offers[i+1]}\")\n"
     "    done\n"
     "}\n"
     "complete -o default -F _bitroof bitroof\n"},
    {"zsh", "#compdef bitroof\n_bitroof() {\n    local -a found offers=(",
     ")\n"
     "    local typed=\"${words[2,CURRENT-1]} \" pattern offer help\n"
     "    for pattern offer help in \"${offers[@]}\"; do\n"
     "        [[ ${typed# } == ${~pattern} && ($offer != -* || $PREFIX == -*) ]] &&\n"
     "            found+=(\"$offer${help:+:$help}\")\n"
     "    done\n"
     "    _describe bitroof found || _files\n"
     "}\n"
     "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _bitroof; else compdef _bitroof "
     "bitroof; fi\n"},
    {"fish", "function __bitroof_offers\n    set -l offers",
     "\n"
     "    set -l typed (string join ' ' -- (commandline -opc)[2..] '')\n"
     "    for i in (seq 1 3 (count $offers))\n"
     "        string match -q -- $offers[$i] \"$typed\"; or continue\n"
     "        string match -q -- '-*' $offers[(math $i + 1)]\n"
     "        and not string match -q -- '-*' (commandline -ct); and continue\n"
     "        printf '%s\\t%s\\n' $offers[(math $i + 1)..(math $i + 2)]\n"
     "    end\n"
     "end\n"
     "complete -c bitroof -n 'test -n \"$(__bitroof_offers)\"' -f -a '(__bitroof_offers)'\n"}};

static void print_quoted(const char *text, int length)
{
    for (int i = 0; i < length; i++) {
        if (text[i] == '\'')
            fputs("'\\'", stdout);
        putchar(text[i]);
    }
}

/* The help is cut to its first sentence. */
static void print_offer(const char *typed, int typed_length, bool is_flag, const char *word,
                        const char *help)
{
    const char *stop = strstr(help, ". ");
    printf(" \\\n        '%.*s%s' '%s%.*s' '", typed_length, typed, is_flag ? " *" : "",
           is_flag ? br_dashes(word) : "", (int)strcspn(word, " "), word);
    print_quoted(help, (int)(stop ? (size_t)(stop - help) : strlen(help)));
    putchar('\'');
}

static void print_offers(const br_command *command)
{
    const char *name = command->name, *space = strchr(name, ' ');
    const int length = (int)strlen(name);
    print_offer("", 0, false, name, space ? "" : command->summary);
    if (space)
        print_offer(name, (int)(space - name) + 1, false, space + 1, command->summary);
    print_offer(name, length, true, "help", "Show the flags.");
    for (const br_flag *const *table = command->flags; *table; table++)
        for (const br_flag *flag = *table; flag->name; flag++) {
            g_autofree char *help = br_help_of(flag);
            print_offer(name, length, true, flag->name, help);
        }
}

bitroof_status br_print_completion(const br_command *const *commands, const char *name,
                                   br_error *error)
{
    const int index = name ? br_find_name(BR_NAMES(shells), name) : -1;
    if (index < 0)
        return br_invalid(error, "--completion needs a shell: bash, zsh or fish");
    fputs(shells[index].before_table, stdout);
    print_offer("", 0, false, "--help", "Show the commands.");
    print_offer("", 0, false, "--version", "Show the version.");
    for (; *commands; commands++)
        print_offers(*commands);
    fputs(shells[index].after_table, stdout);
    return BITROOF_OK;
}
