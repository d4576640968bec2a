/* The version of the UCX API that these headers describe. It is not Tern's own version. */
#ifndef UCP_VERSION_H_
#define UCP_VERSION_H_

#define UCP_API_MAJOR 1
#define UCP_API_MINOR 22

/* One number that sorts as versions do, for use in #if. */
#define UCP_VERSION_MAJOR_SHIFT 24
#define UCP_VERSION_MINOR_SHIFT 16
#define UCP_VERSION(major, minor)                                                                  \
    ((major) << UCP_VERSION_MAJOR_SHIFT | (minor) << UCP_VERSION_MINOR_SHIFT)
#define UCP_API_VERSION UCP_VERSION(UCP_API_MAJOR, UCP_API_MINOR)

#endif
