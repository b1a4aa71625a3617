#include "tools/watch.h"

#include "backend/warm.h"
#include "base/os.h"
#include "tools/child.h"
#include "tools/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOMENT_MS = 50, TAIL_BYTES = 2000, GRACE_SECONDS = 10, SECONDS_BETWEEN_LINES = 5 };

static void become_watched(char *const *command, pid_t parent, int output, const sigset_t *signals) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_UNBLOCK, signals, NULL);
    if (getppid() == parent && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
        freopen("/dev/null", "r", stdin))
        child_become(command);
    _exit(complain());
}

sinter_status watch_start(struct watch *watch, char *const *command) {
    static const int awaited[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t signals;
    int ends[2] = {-1, -1};
    sigemptyset(&signals);
    for (int i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    // For good, so that one that comes between two watches stops the second.
    sigprocmask(SIG_BLOCK, &signals, NULL);
    // If that is ignored, there is no status to wait for.
    (void)signal(SIGCHLD, SIG_DFL);
    *watch = (struct watch){.program = command[0], .signals = signalfd(-1, &signals, SFD_CLOEXEC)};
    pid_t parent = getpid();
    watch->child = watch->signals >= 0 && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (watch->child == 0)
        become_watched(command, parent, ends[1], &signals);
    sinter_status status =
        watch->child > 0 ? SINTER_OK : FAIL(SINTER_UNAVAILABLE, "cannot run %s: %s", command[0], strerror(errno));
    if (watch->child > 0)
        setpgid(watch->child, watch->child);
    close(ends[1]);
    watch->output = ends[0];
    return status;
}

// A terminal's line is written over. A log gets one now and then.
static void show_progress(struct watch *watch) {
    bool terminal = isatty(STDERR_FILENO);
    if (os_seconds() - watch->shown_at < (terminal ? 0.1 : SECONDS_BETWEEN_LINES))
        return;
    if (!terminal && watch->shown_at && watch->stage && !watch->compiled)
        return;
    watch->shown_at = os_seconds();
    const char *stage = watch->graphs || watch->requests ? "warming" : "loading";
    (void)fprintf(stderr, "%ssinter: %s", terminal ? "\r" : "", watch->stage ? watch->stage : stage);
    if (!watch->stage || watch->compiled)
        (void)fprintf(stderr, "; %d kernels compiled", watch->compiled);
    if (watch->waiting)
        (void)fprintf(stderr, ", %d waiting", watch->waiting);
    if (watch->all_requests)
        (void)fprintf(stderr, "; %d of %d requests answered", watch->requests, watch->all_requests);
    (void)fputs(terminal ? "\033[K" : "\n", stderr);
}

// A report may follow what the program has left of a line.
static void read_line(struct watch *watch, const char *line) {
    const char *waiting = strstr(line, WARM_WAITING);
    if (watch->record)
        text_printf(watch->record, "%s\n", line);
    if (waiting)
        watch->waiting = (int)strtol(waiting + strlen(WARM_WAITING), NULL, 10);
    else if (strstr(line, WARM_GRAPH))
        watch->graphs++;
    else if (strstr(line, WARM_COMPILED))
        watch->compiled++;
    else if (strstr(line, WARM_UNSAVED))
        watch->unsaved++;
    else
        text_printf(&watch->tail, "    %s\n", line);
    struct text *tail = &watch->tail;
    const char *cut = tail->length > TAIL_BYTES ? strchr(tail->data + tail->length - TAIL_BYTES, '\n') : NULL;
    if (cut && cut[1]) {
        tail->length = strlen(cut + 1);
        memmove(tail->data, cut + 1, tail->length + 1);
    }
}

static void read_output(struct watch *watch) {
    char piece[4096];
    ssize_t size = read(watch->output, piece, sizeof piece);
    if (size <= 0) {
        close(watch->output);
        watch->output = -1;
        piece[0] = '\n';
        size = watch->line.length > 0;
    }
    for (ssize_t i = 0; i < size; i++) {
        if (piece[i] != '\n') {
            text_add_bytes(&watch->line, &piece[i], piece[i] != '\0');
            continue;
        }
        read_line(watch, watch->line.length ? watch->line.data : "");
        text_clear(&watch->line);
    }
}

// The program counts as ended only once its output has been read.
static void follow(struct watch *watch, int file, short events) {
    struct pollfd files[] = {{watch->output, POLLIN, 0}, {watch->signals, POLLIN, 0}, {file, events, 0}};
    struct signalfd_siginfo received;
    siginfo_t child = {0};
    // It is left unreaped, so that its group's number cannot pass to another process.
    bool over = waitid(P_PID, (id_t)watch->child, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid;
    poll(files, COUNT_OF(files), over ? 0 : MOMENT_MS);
    if (files[0].revents)
        read_output(watch);
    if (files[1].revents && read(watch->signals, &received, sizeof received) == sizeof received)
        watch->interrupted = (int)received.ssi_signo;
    watch->ended = over && !files[0].revents;
    watch->ending = child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : child.si_status;
}

sinter_status watch_moment(struct watch *watch, int file, short events) {
    follow(watch, file, events);
    show_progress(watch);
    if (watch->interrupted)
        return FAIL(SINTER_UNAVAILABLE, "stopped by a signal (%s)", strsignal(watch->interrupted));
    if (!watch->ended)
        return SINTER_OK;
    if (WIFSIGNALED(watch->ending))
        return FAIL(SINTER_UNAVAILABLE, "%s was ended by a signal (%s)", watch->program,
                    strsignal(WTERMSIG(watch->ending)));
    return FAIL(SINTER_UNAVAILABLE, "%s ended with status %d", watch->program, WEXITSTATUS(watch->ending));
}

sinter_status watch_to_end(struct watch *watch) {
    while (watch_moment(watch, -1, 0) == SINTER_OK)
        continue;
    return watch->interrupted || watch->ending ? SINTER_UNAVAILABLE : SINTER_OK;
}

// A driver may save a cache of its own as the program exits, so that is given a chance.
void watch_stop(struct watch *watch, bool failed) {
    if (watch->shown_at && isatty(STDERR_FILENO))
        (void)fputs("\r\033[K", stderr);
    if (failed && watch->tail.length && !watch->interrupted)
        (void)fprintf(stderr, "sinter: the last that %s printed:\n%s", watch->program, watch->tail.data);
    if (watch->child > 0) {
        kill(-watch->child, SIGTERM);
        for (double end = os_seconds() + GRACE_SECONDS; !watch->ended && !watch->interrupted && os_seconds() < end;)
            follow(watch, -1, 0);
        kill(-watch->child, SIGKILL);
        struct rusage usage = {0};
        wait4(watch->child, NULL, 0, &usage);
        watch->peak_bytes = (int64_t)usage.ru_maxrss << 10;
    }
    close(watch->output);
    close(watch->signals);
    text_free(&watch->line);
    text_free(&watch->tail);
}
