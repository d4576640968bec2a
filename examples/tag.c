/* Two processes greet each other with tagged messages. */
#include "pair.h"

#include <string.h>

#define GREETING_TAG 7

int main(void)
{
    const ucp_request_param_t plain = {0};
    pair_t pair = pair_start(UCP_FEATURE_TAG);
    const char *out = pair.child ? "hello from the parent" : "hello from the child";
    char in[64];

    /* Receive first: a send may wait for its receive, as a large one always does. */
    ucs_status_ptr_t receive =
        ucp_tag_recv_nbx(pair.worker, in, sizeof(in), GREETING_TAG, UINT64_MAX, &plain);
    finish(pair.worker, ucp_tag_send_nbx(pair.ep, out, strlen(out) + 1, GREETING_TAG, &plain),
           "send");
    finish(pair.worker, receive, "receive");

    puts(in);
    return pair_stop(&pair);
}
