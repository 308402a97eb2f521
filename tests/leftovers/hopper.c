/* hopper stay|setsid: once it gets TERM, it forks and exits over and over, so that its pid keeps changing.
 * Every link holds the lock on the file `held`, which is therefore free only when the chain is gone.
 * No more than two links do anything at once, and both the hops and the time are limited. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { MOST_HOPS = 4000, LIFETIME = 120 };

int main(int count, char **arguments) {
    int new_sessions = count > 1 && strcmp(arguments[1], "setsid") == 0;
    time_t end = time(NULL) + LIFETIME;
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    signal(SIGHUP, SIG_IGN);

    if (flock(open("held", O_RDWR | O_CREAT, 0600), LOCK_EX) != 0) return 1;
    dprintf(open("hopper.pid", O_WRONLY | O_CREAT, 0600), "%d\n", getpid());
    sigtimedwait(&term, NULL, &(struct timespec){.tv_sec = LIFETIME});

    for (int hop = 0; hop < MOST_HOPS && time(NULL) < end; hop++) {
        if (fork() > 0) _exit(0);
        if (new_sessions) setsid();
    }
    /* A chain that was missed has to be there still when the test looks. */
    while (time(NULL) < end && access("held", F_OK) == 0) sleep(1);
    return 0;
}
