// A program that gets stuck, or stays healthy, in the way its first argument names.
// It prints one line just before, with whatever a test needs to know.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODE(name) if (!strcmp(argv[1], name))

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static sem_t semaphores[2];
static char block[1 << 20];
static volatile long received;

static void ready(int detail) { dprintf(1, "ready %d\n", detail); }
static void rest(void) { for (;;) sleep(600); }
static void tally(int number) { received += number == SIGUSR1; }
static void complain(int number) { dprintf(1, "signal %d\n", number); }

static void settle_in(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static pid_t child(void) {
  pid_t pid = fork();
  if (!pid) settle_in();
  return pid;
}

static pthread_t thread(void *(*body)(void *), long argument) {
  pthread_t id;
  pthread_create(&id, NULL, body, (void *)argument);
  return id;
}

static void *take_both_locks(void *first) {
  pthread_mutex_lock(&locks[(long)first]);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&locks[!first]);
  return NULL;
}

static void *take_both_semaphores(void *first) {
  sem_wait(&semaphores[(long)first]);
  pthread_barrier_wait(&both);
  sem_wait(&semaphores[!first]);
  return NULL;
}

static void *await_work(void *timed) {
  struct timespec later = {time(NULL) + 600, 0};
  pthread_mutex_lock(&locks[0]);
  for (;;) timed ? pthread_cond_timedwait(&condition, &locks[0], &later) : pthread_cond_wait(&condition, &locks[0]);
  return NULL;
}

static void *read_input(void *unused) {
  while (read(0, block, 1) > 0) {}
  return unused;
}

static void spin_for_ever(void) { for (;;) {} }

static int listen_anywhere(struct sockaddr_in *address) {
  socklen_t length = sizeof *address;
  int server = socket(AF_INET, SOCK_STREAM, 0);
  *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  if (bind(server, (void *)address, length) || listen(server, 8) || getsockname(server, (void *)address, &length)) exit(1);
  return server;
}

static int request(const char *port) {
  struct sockaddr_in address = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}, {0}};
  int connection = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(connection, (void *)&address, sizeof address) || write(connection, "GET", 3) != 3) exit(1);
  return connection;
}

static int watch(int first, int second) {
  int set = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(set, EPOLL_CTL_ADD, first, &event);
  epoll_ctl(set, EPOLL_CTL_ADD, second, &event);
  return set;
}

static void lock_file(const char *how, const char *path) {
  int file = open(path, O_RDWR | O_CREAT, 0600);
  struct flock whole = {.l_type = F_WRLCK};
  if (!strcmp(how, "flock")) flock(file, LOCK_EX);
  else fcntl(file, strcmp(how, "ofd") ? F_SETLKW : F_OFD_SETLKW, &whole);
}

static void hold_secret(void) {
  char copies[8][101];
  for (int i = 0; i < 8; i++) snprintf(copies[i], sizeof copies[i], "%s", getenv("CANARY"));
  long word;
  memcpy(&word, copies[0], sizeof word);
  ready(0);
  for (;;) syscall(SYS_read, 0, block, 1, word, word, word);
}

int main(int argc, char **argv) {
  struct epoll_event event;
  struct sockaddr_in address;
  int ends[2];
  if (argc < 2 || pipe(ends)) return 2;
  settle_in();
  pthread_barrier_init(&both, NULL, 2);

  MODE("deadlock") { thread(take_both_locks, 0); thread(take_both_locks, 1); ready(0); rest(); }
  MODE("relock") { pthread_mutex_lock(&locks[0]); ready(0); pthread_mutex_lock(&locks[0]); }
  MODE("semaphores") {
    sem_init(&semaphores[0], 0, 1); sem_init(&semaphores[1], 0, 1);
    thread(take_both_semaphores, 1); ready(0); take_both_semaphores(0);
  }
  MODE("spin") { signal(SIGTERM, SIG_IGN); ready(0); spin_for_ever(); }
  MODE("connection") { int connection = request(argv[2]); ready(0); return read(connection, block, 1); }
  MODE("spinner") {
    int set = watch(0, request(argv[2]));
    ready(0);
    for (;;) epoll_wait(set, &event, 1, 50);
  }
  MODE("parent") { pid_t pid = child(); if (!pid) rest(); ready(pid); wait(NULL); }
  MODE("stdin") { ready(0); read_input(NULL); }
  MODE("pipe") { ready(0); dprintf(1, "wrote %zd\n", write(ends[1], block, sizeof block)); }
  MODE("hold") { lock_file(argv[2], argv[3]); ready(0); rest(); }
  MODE("inherit") {
    int file = open(argv[2], O_RDWR | O_CREAT, 0600);
    if (!child()) return flock(file, LOCK_EX);
    wait(NULL); ready(0); rest();
  }
  MODE("lock") { ready(0); lock_file(argv[2], argv[3]); }
  MODE("vfork") { if (!vfork()) { settle_in(); ready(0); rest(); } }

  MODE("sleep") { ready(0); rest(); }
  MODE("pool") { for (int i = atoi(argv[2]); i > 0; i--) thread(await_work, 0); ready(0); await_work(argv); }
  MODE("reader") { thread(read_input, 0); ready(0); rest(); }
  MODE("server") {
    int server = listen_anywhere(&address);
    ready(ntohs(address.sin_port));
    int client = accept(server, NULL, NULL), set = watch(server, client);
    if (read(client, block, 9) < 0 || write(client, "hello", 5) < 0) return 1;
    for (;;) epoll_wait(set, &event, 1, -1);
  }
  MODE("leaderless") { thread(read_input, 0); ready(0); pthread_exit(NULL); }
  MODE("crowd") { for (int i = atoi(argv[2]); i > 0; i--) if (!child()) rest(); ready(0); wait(NULL); }
  MODE("secret") { hold_secret(); }

  // Echoes its input, and reports anything that could give a pause away.
  MODE("witness") {
    int set = watch(0, ends[0]);
    signal(SIGCONT, complain);
    ready(getpid());
    for (;;) {
      if (epoll_wait(set, &event, 1, -1) < 0) dprintf(1, "interrupted\n");
      else if (write(1, block, read(0, block, 99)) <= 0) return 0;
    }
  }
  // Answers a line with how many of the signals that it sends itself have been lost.
  MODE("signals") {
    signal(SIGUSR1, tally);
    ready(0);
    for (long sent = 1;; sent++) {
      raise(SIGUSR1);
      if (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) > 0) return dprintf(1, "lost %ld\n", sent - received) < 0;
    }
  }
  MODE("debugged") {
    pid_t pid = child();
    if (!pid) { if (write(ends[1], "", 1) == 1) read_input(NULL); return 0; }
    if (read(ends[0], block, 1) != 1 || ptrace(PTRACE_SEIZE, pid, 0, 0)) return 1;
    ready(pid); rest();
  }
  MODE("undumpable") { prctl(PR_SET_DUMPABLE, 0); ready(0); rest(); }

  MODE("as") { char *program = argv[3]; argv[3] = argv[2]; execv(program, argv + 3); }

  // These two run a command with less than their own rights.
  MODE("without-privilege") { prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE); execv(argv[2], argv + 2); }
  MODE("without-ptrace") {
    struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules})) execv(argv[2], argv + 2);
  }
  return 2;
}
