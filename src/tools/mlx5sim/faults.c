/* Faults that the user asked for. Each counts down from when it was set, over the whole fabric. */
#include "fabric.h"

static void set_port(struct device *device, bool down)
{
    if (device->down != down) {
        device->down = down;
        sysfs_update_port(device);
        event_port_change(device);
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
    for (unsigned i = 0; i < fabric.device_count; i++) {
        if (change->port_up >> i & 1) {
            faults->port_after[i] = 0;
            set_port(&fabric.devices[i], false);
        }
        if ((change->port_down >> i & 1) && (faults->port_after[i] = change->port_after[i]) == 0) {
            set_port(&fabric.devices[i], true);
        }
    }
}

bool fault_strikes(int64_t *countdown)
{
    return *countdown > 0 && --*countdown == 0;
}

void faults_count_wqe(void)
{
    for (unsigned i = 0; i < fabric.device_count; i++) {
        if (fault_strikes(&fabric.faults.port_after[i])) {
            set_port(&fabric.devices[i], true);
        }
    }
}
