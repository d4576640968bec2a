#include <ucs/stats/node.h>

#include <ucs/sys/sys.h>

#include <unistd.h>

/* Owners add without a lock, so a report from another thread may be a moment behind. */
__attribute__((no_sanitize("thread"))) static uint64_t value_of(const ucs_stats_node_t *node,
                                                                unsigned index)
{
    return __atomic_load_n(&node->counters[index], __ATOMIC_RELAXED);
}

static void write_text(FILE *stream, const ucs_stats_node_t *parent, int indent)
{
    const ucs_stats_node_t *node;

    ucs_list_for_each(node, &parent->children, link) {
        fprintf(stream, "%*s%s %s:\n", indent, "", node->cls->name, node->name);
        for (unsigned i = 0; i < node->cls->num_counters; i++) {
            fprintf(stream, "%*s  %s: %lu\n", indent, "", node->cls->counter_names[i],
                    value_of(node, i));
        }
        write_text(stream, node, indent + 2);
    }
}

static void write_json_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (; *text != '\0'; text++) {
        int is_special = (unsigned char)*text < ' ' || *text == '"' || *text == '\\';
        fprintf(stream, is_special ? "\\u%04x" : "%c", *text);
    }
    fputc('"', stream);
}

static void write_json(FILE *stream, const ucs_stats_node_t *parent)
{
    const ucs_stats_node_t *node;

    fputs("\"children\":[", stream);
    ucs_list_for_each(node, &parent->children, link) {
        fprintf(stream, "%s{\"class\":", &node->link == parent->children.next ? "" : ",");
        write_json_string(stream, node->cls->name);
        fputs(",\"name\":", stream);
        write_json_string(stream, node->name);
        fputs(",\"counters\":{", stream);
        for (unsigned i = 0; i < node->cls->num_counters; i++) {
            fprintf(stream, "%s\"%s\":%lu", i ? "," : "", node->cls->counter_names[i],
                    value_of(node, i));
        }
        fputs("},", stream);
        write_json(stream, node);
        fputc('}', stream);
    }
    fputc(']', stream);
}

static void write_summary(FILE *stream, const ucs_stats_node_t *parent)
{
    const ucs_stats_node_t *node;

    ucs_list_for_each(node, &parent->children, link) {
        unsigned written = 0;

        for (unsigned i = 0; i < node->cls->num_counters; i++) {
            if (value_of(node, i) == 0) {
                continue;
            }
            if (written++ == 0) {
                fprintf(stream, "%s:%d %s", ucs_get_host_name(), getpid(), node->name);
            }
            fprintf(stream, " %s=%lu", node->cls->counter_names[i], value_of(node, i));
        }
        fputs(written ? "\n" : "", stream);
        write_summary(stream, node);
    }
}

void ucs_stats_format(FILE *stream, const ucs_stats_node_t *root, ucs_stats_format_t format)
{
    if (format == UCS_STATS_SUMMARY) {
        write_summary(stream, root);
    } else if (format == UCS_STATS_JSON) {
        fputs("{\"host\":", stream);
        write_json_string(stream, ucs_get_host_name());
        fprintf(stream, ",\"pid\":%d,", getpid());
        write_json(stream, root);
        fputs("}\n", stream);
    } else {
        fprintf(stream, "%s:%d:\n", ucs_get_host_name(), getpid());
        write_text(stream, root, 2);
    }
}
