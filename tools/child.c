#include "tools/child.h"

#include "base/os.h"
#include "diagnostics/inspect.h"
#include "plugin/idle.h"
#include "tools/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static sinter_status cannot_run(const char *program, int error) {
    return FAIL(SINTER_UNAVAILABLE, "cannot run %s: %s", program, strerror(error));
}

sinter_status child_ask(char *const *command, struct text *output, int *ending) {
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0 || posix_spawn_file_actions_init(&actions) != 0)
        return cannot_run(command[0], errno);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    int error = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char piece[4096];
    for (ssize_t size; (size = read(ends[0], piece, sizeof piece)) > 0;)
        text_printf(output, "%.*s", (int)size, piece);
    close(ends[0]);
    if (error)
        return cannot_run(command[0], error);
    *ending = 0;
    waitpid(child, ending, 0);
    return output->failed ? SINTER_NO_MEMORY : SINTER_OK;
}

sinter_status child_become(char *const *command) {
    execvp(command[0], command);
    return cannot_run(command[0], errno);
}

// A program that could not start has an error of its own, and needs no line about being idle.
static sinter_status become_or_excuse(char *const *command) {
    sinter_status status = child_become(command);
    idle_no_more();
    return status;
}

// `ending` is the command's wait status. The signals stay blocked, so that none ends this process before it has.
static sinter_status run_beside(char *const *command, int *ending) {
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD};
    sigset_t awaited, before;
    sigemptyset(&awaited);
    for (int i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&awaited, passed_on[i]);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    // If that is ignored, there is no status to wait for.
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return cannot_run(command[0], errno);
    if (child == 0) {
        // SIGKILL is the one that cannot be passed on.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        (void)signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        if (getppid() == parent)
            become_or_excuse(command);
        _exit(complain());
    }
    while (waitpid(child, ending, WNOHANG) == 0) {
        siginfo_t about;
        int number = sigwaitinfo(&awaited, &about);
        // A terminal sends Ctrl-C to both, and llama.cpp takes a second one as the order to quit at once.
        bool from_terminal = number > 0 && about.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        if (number > 0 && number != SIGCHLD && !from_terminal)
            kill(child, number);
    }
    return SINTER_OK;
}

static void end_by(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    // This process's core would replace the program's.
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(number);
}

sinter_status make_private_folder(char *path, size_t size) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || temporary[0] != '/' || (size_t)snprintf(path, size, "%s/sinter-XXXXXX", temporary) >= size)
        (void)snprintf(path, size, "/tmp/sinter-XXXXXX");
    if (mkdtemp(path))
        return SINTER_OK;
    set_message("cannot make %s: %s", path, strerror(errno));
    path[0] = '\0';
    return SINTER_UNAVAILABLE;
}

// Deletes the file, and says whether it was there. Its text is for the caller to free.
static bool take_file(const char *folder, const char *name, struct blob *text) {
    char path[PATH_SIZE + 16];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    if (text)
        (void)os_read_file(path, text);
    return unlink(path) == 0;
}

static void report_if_idle(const char *folder, const char *program) {
    struct blob reason = {0};
    take_file(folder, IDLE_REASON, &reason);
    bool computed = take_file(folder, IDLE_ENDED, NULL);
    rmdir(folder);
    if (!computed)
        (void)fprintf(stderr, "sinter: %s computed nothing on Sinter: %s\n", program,
                      reason.data ? (char *)reason.data
                                  : "it never loaded the plugin, which needs a shared ggml and a call of "
                                    "ggml_backend_load_all(), or else a Python package that Sinter serves");
    free(reason.data);
}

// No signal that is meant for the program may end this first.
static void outlive(pid_t program) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (getppid() == program)
        sigwaitinfo(&all, NULL);
}

sinter_status child_become_observed(char *const *command) {
    char folder[PATH_SIZE];
    if (make_private_folder(folder, sizeof folder) != SINTER_OK)
        return child_become(command);
    pid_t program = getpid(), observer = setenv(IDLE_VARIABLE, folder, true) ? -1 : fork();
    if (observer == 0) {
        outlive(program);
        report_if_idle(folder, command[0]);
        _exit(0);
    }
    if (observer < 0)
        rmdir(folder);
    return become_or_excuse(command);
}

sinter_status child_run_observed(char *const *command, bool checked, int *exit_status) {
    char folder[PATH_SIZE], mark[PATH_SIZE + 8];
    if (make_private_folder(folder, sizeof folder) != SINTER_OK)
        return checked ? SINTER_UNAVAILABLE : child_become(command);
    (void)snprintf(mark, sizeof mark, "%s/fault", folder);
    int ending = 0;
    bool told = (!checked || setenv(FAULT_MARK_VARIABLE, mark, true) == 0) && setenv(IDLE_VARIABLE, folder, true) == 0;
    sinter_status status = told ? run_beside(command, &ending) : SINTER_NO_MEMORY;
    if (status != SINTER_OK) {
        rmdir(folder);
        return status;
    }
    bool faulty = unlink(mark) == 0;
    report_if_idle(folder, command[0]);
    if (faulty)
        (void)fprintf(stderr, "sinter: check: %s computed results that differ from the reference\n", command[0]);
    if (WIFSIGNALED(ending))
        end_by(WTERMSIG(ending));
    *exit_status = WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending) ? WEXITSTATUS(ending) : faulty;
    return SINTER_OK;
}
