#include "cli/console.h"

#include "report/terminal.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted; /* by this signal */

static br_report *open_report;

static struct {
    char step[72]; /* empty while no line is shown */
    double end_s, drawn_s;
} progress;

static void note_interrupt(int number)
{
    interrupted = number;
}

static void catch_interrupts(void)
{
    const struct sigaction action = {.sa_handler = note_interrupt,
                                     .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int br_interrupting_signal(void)
{
    return interrupted;
}

static void draw(void)
{
    progress.drawn_s = br_wall_clock_s();
    const double left_s = fmax(progress.end_s - progress.drawn_s, 1);
    if (isnan(progress.end_s))
        fprintf(stderr, "\r%s\033[K", progress.step);
    else
        fprintf(stderr, "\r%s, about %.0f %s left\033[K", progress.step,
                left_s < 100 ? left_s : left_s / 60, left_s < 100 ? "s" : "min");
}

static void show_progress(double left_s, const char *step)
{
    if (!isatty(STDERR_FILENO))
        return;
    g_strlcpy(progress.step, step, sizeof progress.step);
    progress.end_s = br_wall_clock_s() + left_s;
    if (br_wall_clock_s() - progress.drawn_s > 0.05)
        draw();
}

static bool keep_going(void)
{
    if (progress.step[0] && br_wall_clock_s() - progress.drawn_s > 1)
        draw();
    return !interrupted;
}

void br_clear_progress(void)
{
    if (progress.step[0])
        fputs("\r\033[K", stderr);
    progress.step[0] = '\0';
    progress.drawn_s = 0;
}

static void tell(const char *line)
{
    br_clear_progress();
    fputs("bitroof: ", stderr);
    br_print_text(stderr, line, INT_MAX);
    fputs("\n", stderr);
}

static void add_caveat(const char *line)
{
    if (br_add_caveat(open_report, line))
        tell(line);
}

void br_open_console(br_report *report)
{
    open_report = report;
    br_use_console(&(br_console){tell, add_caveat, show_progress, br_clear_progress,
                                 catch_interrupts, keep_going});
}
