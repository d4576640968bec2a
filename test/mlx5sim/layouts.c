/* Checks ifc.h. With KERNEL_IFC naming the kernel's mlx5_ifc.h, in whose structures a byte stands
 * for a bit, every offset, width and size is checked against that as this file is compiled. */
#include "check.h"

#include <uct/ib/mlx5/ifc.h>

#include <stddef.h>
#include <string.h>

#ifdef KERNEL_IFC
typedef uint8_t u8;
#define BIT(n)                         (1UL << (n))
#define BIT_ULL(n)                     (1ULL << (n))
#define DECLARE_FLEX_ARRAY(type, name) type name[0]
#include KERNEL_IFC

#define KERNEL(layout)       struct mlx5_ifc_##layout##_bits
#define WIDTH(layout, field) sizeof(((KERNEL(layout) *)0)->field)
/* A field's last bit is its lowest. Later kernels give this one a further high bit. */
#define HAS_GROWN(name) ((name) == ifc_mkc_log_page_size && WIDTH(mkc, log_page_size) == 6)
#define SAME_FIELD(layout, field, offset, width)                                                   \
    _Static_assert(offsetof(KERNEL(layout), field) + WIDTH(layout, field) == (offset) + (width) && \
                       WIDTH(layout, field) == (width) + HAS_GROWN(ifc_##layout##_##field),        \
                   #layout "." #field);
/* Later kernels add an optional extension to this one. */
#define MAY_GROW(layout) __builtin_types_compatible_p(KERNEL(layout), KERNEL(query_qp_out))
#define SAME_SIZE(layout, bits)                                                                    \
    _Static_assert(MAY_GROW(layout) ? sizeof(KERNEL(layout)) >= (bits)                             \
                                    : sizeof(KERNEL(layout)) == (bits),                            \
                   #layout);

UCT_MLX5_KERNEL_FIELDS(SAME_FIELD)
UCT_MLX5_KERNEL_LAYOUTS(SAME_SIZE)
#endif

#define ENTRY(layout, field, offset, width) {#layout, ifc_##layout##_##field, ifc_##layout##_bytes},

static const struct entry {
    const char *layout;
    uct_mlx5_field_t field;
    unsigned bytes;
} entries[] = {UCT_MLX5_KERNEL_FIELDS(ENTRY) UCT_MLX5_USER_FIELDS(ENTRY)};

static unsigned end_of(uct_mlx5_field_t field)
{
    return uct_mlx5_ifc_offset(field) + uct_mlx5_ifc_width(field);
}

/* Against the definition, a bit at a time, among bits that must stay as they are. */
static void check_access(uct_mlx5_field_t field, uint8_t background, uint64_t value)
{
    uint8_t bytes[1024];
    unsigned first = uct_mlx5_ifc_offset(field), end = end_of(field);

    memset(bytes, background, sizeof(bytes));
    uct_mlx5_ifc_set(bytes, field, value);
    for (unsigned bit = 0; bit < 8 * sizeof(bytes); bit++) {
        unsigned expected = bit >= first && bit < end ? value >> (end - 1 - bit) : background;

        CHECK((bytes[bit / 8] >> (7 - bit % 8) & 1) == (expected & 1));
    }
    CHECK(uct_mlx5_ifc_get(bytes, field) == (value & UINT64_MAX >> (64 - (end - first))));
}

int main(void)
{
    for (const struct entry *a = entries; a < entries + COUNT_OF(entries); a++) {
        CHECK(end_of(a->field) <= 8 * a->bytes);
        for (const struct entry *b = entries; b < a; b++) {
            CHECK(strcmp(a->layout, b->layout) != 0 ||
                  end_of(a->field) <= uct_mlx5_ifc_offset(b->field) ||
                  end_of(b->field) <= uct_mlx5_ifc_offset(a->field));
        }
        if (uct_mlx5_ifc_width(a->field) <= 64) {
            check_access(a->field, 0x00, 0x9e3779b97f4a7c15);
            check_access(a->field, 0xff, 0x61c8864680b583ea);
        }
    }
    return 0;
}
