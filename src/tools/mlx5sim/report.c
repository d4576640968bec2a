/* Everything that the fabric says: the trace, refusals and counters. */
#include "fabric.h"

#include <stdarg.h>

#define RULE_ENTRY(constant, name, statement)     [RULE_##constant] = {name, statement},
#define FIELD_ENTRY(layout, field, offset, width) {#layout, #field, ifc_##layout##_##field},

static const struct {
    const char *name, *statement;
} rules[RULE_COUNT] = {SIM_RULES(RULE_ENTRY)};

static const struct {
    const char *layout, *name;
    uct_mlx5_field_t field;
} fields[] = {UCT_MLX5_KERNEL_FIELDS(FIELD_ENTRY) UCT_MLX5_USER_FIELDS(FIELD_ENTRY)};

enum rule last_refusal;

void die(const char *format, ...)
{
    va_list arguments;

    fputs("mlx5sim: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(125);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (memory == NULL) {
        die("out of memory");
    }
    return memory;
}

void trace(const struct context *context, const char *event, const char *format, ...)
{
    va_list arguments;

    if (fabric.trace == NULL) {
        return;
    }
    fprintf(fabric.trace, "%s ", event);
    va_start(arguments, format);
    vfprintf(fabric.trace, format, arguments);
    va_end(arguments);
    fprintf(fabric.trace, " dev=%s pid=%d\n", context->device->name, context->pid);
}

/* A line with each named field that is not zero. */
void trace_layout(const struct object *object, const char *step, const char *layout,
                  const void *bytes)
{
    char *text = NULL;
    size_t size;
    FILE *line = fabric.trace ? open_memstream(&text, &size) : NULL;

    if (line == NULL) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        uct_mlx5_field_t field = fields[i].field;

        if (strcmp(fields[i].layout, layout) == 0 && uct_mlx5_ifc_width(field) <= 64 &&
            get(bytes, field) != 0) {
            fprintf(line, " %s=%#" PRIx64, fields[i].name, get(bytes, field));
        }
    }
    fclose(line);
    trace(object->context, "layout", "name=%s step=%s number=%#x%s", layout, step, object->number,
          text);
    free(text);
}

int refuse(struct context *context, enum rule rule, const char *format, ...)
{
    char text[256];
    va_list arguments;

    last_refusal = rule;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (!context->dead) {
        context->device->counters.refusals++;
        trace(context, "refuse", "rule=%s why=\"%s\"", rules[rule].name, text);
    }
    if (!context->dead && !fabric.quiet) {
        fprintf(stderr, "mlx5sim: %s: pid %d: %s; rule %s: %s\n", context->device->name,
                context->pid, text, rules[rule].name, rules[rule].statement);
    }
    return rule == RULE_BUSY ? EBUSY : rule == RULE_MEMORY ? EFAULT : EINVAL;
}

void print_rules(void)
{
    for (int rule = RULE_NONE + 1; rule < RULE_COUNT; rule++) {
        printf("%-16s %#x  %s\n", rules[rule].name, SIM_SYNDROME_BASE + rule,
               rules[rule].statement);
    }
}

void print_counters(FILE *file)
{
    for (unsigned i = 0; i < fabric.device_count; i++) {
        const struct device *device = &fabric.devices[i];

        fprintf(file,
                "counters dev=%s commands=%" PRIu64 " wqes=%" PRIu64 " %s=%" PRIu64 " cqes=%" PRIu64
                " tx_bytes=%" PRIu64 " rx_bytes=%" PRIu64 " tag_matches=%" PRIu64
                " refusals=%" PRIu64 "\n",
                device->name, device->counters.commands, device->counters.wqes,
                fabric.count_doorbells ? "doorbells" : "doorbells_seen", device->counters.doorbells,
                device->counters.cqes, device->counters.tx_bytes, device->counters.rx_bytes,
                device->counters.tag_matches, device->counters.refusals);
    }
}
