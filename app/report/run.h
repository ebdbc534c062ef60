/* One run of a command: what it found, what went wrong, and where its results go. */
#ifndef BR_REPORT_RUN_H
#define BR_REPORT_RUN_H

#include "io/console.h"
#include "io/folder.h"
#include "report/text.h"

typedef struct br_result_file {
    const char *flag, *path;
    br_writer *write;
    bool holds_earlier_run; /* so only a finished run replaces it */
} br_result_file;

typedef struct br_run {
    const struct br_command *command;
    struct br_arguments *arguments;
    br_error error;
    br_report report;
    char title[512]; /* above the text form */
    int file_count;
    br_result_file files[3]; /* of --output, --export-csv and --plot */
    br_path unfinished;      /* gets the rows meanwhile, if the first file holds an earlier run */
    bool stopped_early;
    bool fails_by_verdict; /* the status judges the results, which are complete */
    bool prints_for_page;
} br_run;

#endif
