#include <tools/perf/options.h>

#include <stdio.h>

static const char options_text[] =
    "\n"
    "Any test:\n"
    "  -s SIZE[:REPEAT],...  the pieces of one message (8)\n"
    "  -i BYTES        from the start of one piece to the next (packed)\n"
    "  -m TYPE[,TYPE]  the memory of the sender and of the receiver (host)\n"
    "  -n COUNT        iterations; 0 for no limit (1000000)\n"
    "  --time SECONDS  stop after about this long, if -n has not been reached\n"
    "  -w COUNT        warm-up iterations, cut short after 0.1 s (10000)\n"
    "  -O COUNT        operations in flight at once (1 or 32, by test)\n"
    "  -R RANK         the percentile to print (50)\n"
    "  -V, --verify    check payloads and atomic results; this slows the test\n"
    "  -o              the target of one-sided operations does not call progress\n"
    "  -B              map memory with the NONBLOCK flag\n"
    "\n"
    "UCT tests:\n"
    "  -x TRANSPORT    as ucx_info -d lists them; needed where several fit\n"
    "  -d DEVICE       likewise\n"
    "  -D LAYOUT       short, shortiov, bcopy or zcopy (short; bcopy for get)\n"
    "  -H BYTES        the part of an active message that is its header (8)\n"
    "  -W COUNT        active messages sent ahead of the receiver (127)\n"
    "  -A MODE         asynchronous progress: thread_spinlock, thread_mutex or signal\n"
    "\n"
    "UCP tests (UCX_TLS and UCX_NET_DEVICES choose the transport):\n"
    "  -D TYPE[,TYPE]  the datatype of the sender and of the receiver: contig or iov\n"
    "  -T COUNT        threads, each with a worker of its own (1)\n"
    "  -M MODE         the workers' thread mode: single, serialized or multi\n"
    "  -E MODE         how to wait: poll or sleep\n"
    "  -I              ask for the wake-up feature, even when polling\n"
    "  -e              ask for peer error handling\n"
    "  -z              pass a memory handle with each operation\n"
    "  -C              receive with a wildcard tag\n"
    "  -U              probe before each receive, so that messages are unexpected\n"
    "  -r MODE         how to read a stream: recv or recv_data\n"
    "  -H BYTES        an active message's header, on top of its size (0)\n"
    "  -y              copy each active message to the receive buffer\n"
    "\n"
    "The whole run:\n"
    "  -b FILE         run each line of FILE: a name, then options from above;\n"
    "                  with several files, run every combination of their lines\n"
    "  --sweep MIN:MAX  run each size from MIN, doubling, to MAX; --time is then 0.5\n"
    "  --local         run the server too, as a second process\n"
    "  -l              run both sides in this process\n"
    "  -p PORT         the server's TCP port (13337)\n"
    "  -6              reach the server by IPv6\n"
    "  -c CPU,...      run on these CPUs\n"
    "  -f              print the final row only\n"
    "  -v              print CSV\n"
    "  --json          print a JSON object for each test, one to a line\n"
    "  --tails         add the percentiles 99 and 99.9 to the table or the CSV\n"
    "  -N              group digits in thousands\n"
    "  -X              add the transport and the device to the final row\n"
    "  -q              print no error messages\n"
    "  -h              print this text\n";

void perf_print_usage(void)
{
    puts("Usage: ucx_perftest [-p PORT]                    wait for a client\n"
         "       ucx_perftest -t TEST [OPTION]... SERVER   run a test against that server\n"
         "       ucx_perftest -t TEST [OPTION]... --local  run a test between two local processes\n"
         "       ucx_perftest -t TEST [OPTION]... -l       run a test within one process\n"
         "\n"
         "Tests:");
    for (const perf_test_t *test = perf_tests; test < perf_tests + PERF_NUM_TESTS; test++) {
        printf("  %14s - %s %s\n", test->name, test->api == PERF_UCT ? "UCT" : "UCP", test->title);
    }
    fputs(options_text, stdout);
}
