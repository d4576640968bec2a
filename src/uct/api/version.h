/* The version of the UCX API that these headers describe. It is not Tern's own version. */
#ifndef UCT_VERSION_H_
#define UCT_VERSION_H_

#define UCT_VERNO_MAJOR  1
#define UCT_VERNO_MINOR  22
#define UCT_VERNO_PATCH  0
#define UCT_VERNO_EXTRA  ""
#define UCT_VERNO_STRING "1.22.0"

/* Where UCX has its revision. */
#define UCT_SCM_VERSION "tern"
#define UCT_SCM_BRANCH  ""

/* One number that sorts as versions do, for use in #if. */
#define UCT_MAJOR_BIT             24UL
#define UCT_MINOR_BIT             16UL
#define UCT_VERSION(major, minor) ((major) << UCT_MAJOR_BIT | (minor) << UCT_MINOR_BIT)
#define UCT_API                   UCT_VERSION(UCT_VERNO_MAJOR + 0L, UCT_VERNO_MINOR + 0L)

#endif
