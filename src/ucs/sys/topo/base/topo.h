#ifndef UCS_TOPO_H
#define UCS_TOPO_H

#include <stdint.h>

/* A small number for a device of this host, meaningful within one process. */
typedef uint8_t ucs_sys_device_t;

#define UCS_SYS_DEVICE_ID_MAX     UINT8_MAX
#define UCS_SYS_DEVICE_ID_UNKNOWN UINT8_MAX

#endif
