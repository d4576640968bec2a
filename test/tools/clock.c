/* Gives the program, but not its libraries, a clock whose steps are known. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static long calls, microseconds;
    Dl_info caller;

    if (!dladdr(__builtin_return_address(0), &caller) ||
        strcmp(caller.dli_fname, program_invocation_name) != 0) {
        return (int)syscall(SYS_clock_gettime, clock, now);
    }
    calls++;
    microseconds += calls % 500 == 0 ? 2000 : calls % 50 == 0 ? 200 : 20;
    *now = (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000};
    return 0;
}
