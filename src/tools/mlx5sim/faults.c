/* Faults that the user asked for. Each counts down from when it was set, over the whole fabric. */
#include "fabric.h"

static void set_ports(uint32_t devices, bool down)
{
    for (unsigned i = 0; i < fabric.device_count; i++) {
        struct device *device = &fabric.devices[i];

        if ((devices >> i & 1) && device->down != down) {
            device->down = down;
            sysfs_update_port(device);
            event_port_change(device);
        }
    }
}

static void update(int64_t *fault, int64_t value)
{
    if (value >= 0) {
        *fault = value;
    }
}

void faults_apply(const struct faults *change)
{
    struct faults *faults = &fabric.faults;

    update(&faults->fail_command, change->fail_command);
    update(&faults->exhaust_retries, change->exhaust_retries);
    update(&faults->delay_us, change->delay_us);
    update(&faults->drop_ud, change->drop_ud);
    update(&faults->repeat_ud, change->repeat_ud);
    set_ports(change->port_up, false);
    if (change->port_after > 0) {
        faults->port_after = change->port_after;
        faults->port_down = change->port_down;
    } else {
        set_ports(change->port_down, true);
    }
}

bool fault_strikes(int64_t *countdown)
{
    return *countdown > 0 && --*countdown == 0;
}

void faults_count_wqe(void)
{
    if (fault_strikes(&fabric.faults.port_after)) {
        set_ports(fabric.faults.port_down, true);
    }
}
