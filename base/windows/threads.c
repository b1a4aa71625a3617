// Threads, locks and time. Windows has no fork() and no signals.
#include "base/windows/win32.h"

#include <process.h>
#include <stdlib.h>

_Static_assert(sizeof(os_mutex) == sizeof(SRWLOCK), "os_mutex is an SRWLOCK");

void os_lock(os_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void os_unlock(os_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

bool os_on_fork(void (*in_child)(void)) {
    (void)in_child;
    return true;
}

bool os_recover_lock(os_mutex *mutex) {
    (void)mutex;
    return false;
}

double os_seconds(void) {
    LARGE_INTEGER now, per_second;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&per_second);
    return (double)now.QuadPart / (double)per_second.QuadPart;
}

double os_process_seconds(void) {
    FILETIME unused, times[2];
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &times[0], &times[1]);
    double ticks = 0;
    for (int i = 0; i < COUNT_OF(times); i++)
        ticks += times[i].dwHighDateTime * 0x1p32 + times[i].dwLowDateTime;
    return ticks * 1e-7;
}

long os_process_id(void) {
    return (long)GetCurrentProcessId();
}

struct start {
    void *(*body)(void *);
    void *argument;
};

static unsigned begin(void *boxed) {
    struct start start = *(struct start *)boxed;
    free(boxed);
    start.body(start.argument);
    return 0;
}

// A driver's compiler runs on these threads, so they get Linux's stack and not the host's, which is often 1 MiB.
bool os_start_thread(os_thread *thread, void *(*body)(void *), void *argument) {
    enum { STACK_BYTES = 8 << 20 };
    struct start *start = malloc(sizeof *start);
    if (!start)
        return false;
    *start = (struct start){body, argument};
    *thread = (HANDLE)_beginthreadex(NULL, STACK_BYTES, begin, start, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!*thread)
        free(start);
    return *thread != NULL;
}

void os_join_thread(os_thread thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

// The process's own list. A DLL's atexit() would run only after Windows had ended every other thread.
extern int add_to_exit_list(void (*function)(void)) __asm__("_crt_atexit");

void os_before_exit(void (*function)(void)) {
    if (module_at((const void *)function, true))
        add_to_exit_list(function);
}

void os_yield(void) {
    SwitchToThread();
}

void os_pause(int64_t microseconds) {
    if (microseconds > 0)
        Sleep((DWORD)min64(divide_up(microseconds, 1000), INT32_MAX));
}

void os_sleep_while(atomic_int *word, int value) {
    WaitOnAddress((void *)word, &value, sizeof value, INFINITE);
}

void os_wake(atomic_int *word, int sleepers) {
    enum { MOST_ONE_BY_ONE = 8 };
    if (sleepers > MOST_ONE_BY_ONE)
        WakeByAddressAll((void *)word);
    else
        for (int i = 0; i < sleepers; i++)
            WakeByAddressSingle((void *)word);
}
