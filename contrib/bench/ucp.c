/* The UCP and UCT cases, and their floors. */
#include "cases.h"

int main(int argc, char **argv)
{
    static const loop_case_t *const tables[] = {tag_cases, message_cases, crowd_cases, uct_cases,
                                                rma_cases, floor_cases,   NULL};

    pair_fork();
    loop_main(argc, argv, tables);
    return 0;
}
