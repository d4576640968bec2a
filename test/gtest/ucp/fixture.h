// UCP peers in one thread, progressed in turn, and operations that must each end exactly once.
#ifndef TEST_UCP_FIXTURE_H
#define TEST_UCP_FIXTURE_H

#include "../common/net.h"
#include "gpu_memory.h"

#include <ucp/api/ucp.h>

#include <list>
#include <optional>

constexpr ucp_tag_t exact = ~ucp_tag_t(0);
constexpr uint32_t force = UCP_EP_CLOSE_FLAG_FORCE;
// One size for each way in which a library is likely to move a message.
constexpr size_t typical_sizes[] = {0, 8, 1000, 9000, 70000, 1200000};
// More than any ring or socket buffer holds.
constexpr size_t flood_bytes = 24 * MiB;

// A buffer as the API takes it.
struct View {
    View(const void *buffer, size_t count, ucp_datatype_t type = ucp_dt_make_contig(1))
        : buffer(const_cast<void *>(buffer)), count(count), type(type)
    {
    }
    View(const Bytes &bytes) : View(bytes.data(), bytes.size())
    {
    }
    View(Bytes &&) = delete;
    void *buffer;
    size_t count;
    ucp_datatype_t type;
};

// One _nbx operation: pass &param to the call, and its result to start().
struct Op {
    enum Kind {
        Send,
        TagRecv,
        DataRecv
    };
    Op(Kind kind, Where where);
    Op &type(ucp_datatype_t datatype);
    Op &flags(uint32_t flags);
    Op &attr(uint32_t mask);
    // Sets the type, and returns the buffer to pass: a copy in GPU memory, if the side has that.
    void *input(View data, Side side = Side::Near);
    // The same, and the copy comes back on completion.
    void *output(View data, Side side = Side::Far);
    Op &start(ucs_status_ptr_t result);
    void called_back(void *completed, ucs_status_t result);

    ucp_request_param_t param{};
    void *request = nullptr;
    bool done = false;
    bool immediate = false;
    // The test has waited for it, and so has seen its status.
    bool judged = false;
    ucs_status_t status = UCS_INPROGRESS;
    ucp_tag_recv_info_t info{};
    size_t length = 0;
    Where origin;

private:
    void *mirror(View data, Side side, bool is_output);
    void complete(ucs_status_t result);

    struct Mirror {
        Mirror(void *home, const Bytes &content, ucs_memory_type_t type)
            : home(home), copy(content, type)
        {
        }
        void *home; // null for an input
        GpuBuffer copy;
    };
    std::list<Mirror> mirrors;
    std::vector<ucp_dt_iov_t> mirrored_iov;
};

struct Options {
    Options();
    ucp_params_t context{};
    ucp_worker_params_t worker{};
    ucp_err_handling_mode_t err_mode = UCP_ERR_HANDLING_MODE_NONE;
};

// An endpoint, and what its error handler has seen.
struct Link {
    ucp_ep_h ep = nullptr;
    unsigned errors = 0;
    ucs_status_t error = UCS_OK;
};

// A context with one worker. The accessors move the calling thread to the peer's host.
class Peer
{
public:
    Peer(Host host, const Options &options);
    ucp_context_h context() const;
    ucp_worker_h worker() const;
    // The endpoint made last.
    ucp_ep_h ep() const;
    Link &link();
    Link &connect(const Bytes &remote, Where where = Where());
    // Adds the error mode and handler to `params`.
    ucs_status_t create_ep(ucp_ep_params_t params);
    unsigned progress() const;
    void destroy();

    const Host host;
    Bytes address;
    std::list<Link> links;
    // A paused peer is left out of all waiting.
    bool paused = false;

private:
    ucp_context_h own_context = nullptr;
    ucp_worker_h own_worker = nullptr;
    ucp_err_handling_mode_t err_mode;
};

// Memory mapped by one peer, with its packed key.
class Region
{
public:
    enum Kind {
        Allocated,
        User
    };
    Region(Peer &owner, Kind kind, size_t size, unsigned prot = 0);
    Region(const Region &) = delete;
    ~Region();
    // The key lasts as long as this object.
    ucp_rkey_h unpack(ucp_ep_h ep);
    void unmap();
    uint64_t at(size_t offset) const;
    Bytes bytes() const;
    void write(const Bytes &content, size_t offset = 0) const;

    char *data = nullptr;
    const size_t size;
    ucp_mem_h memh = nullptr;
    Bytes key;

private:
    Peer &owner;
    std::vector<ucp_rkey_h> rkeys;
    Bytes user_memory;
    std::optional<GpuBuffer> user_gpu_memory;
};

constexpr Region::Kind kinds[] = {Region::Allocated, Region::User};

inline const char *name_of(Region::Kind kind)
{
    return kind == Region::User ? "user memory" : "allocated memory";
}

struct Path {
    const char *name;
    const char *tls;
    bool cma;
    bool veth;

    bool is_rdma() const
    {
        return std::string(tls) == "rc_verbs" || std::string(tls) == "rc_mlx5" ||
               std::string(tls) == "dc_mlx5";
    }
};
void PrintTo(const Path &path, std::ostream *stream);

// For INSTANTIATE_TEST_SUITE_P: paths by name, from "self shm shm_nocma tcp veth tcp_and_shm rc".
// The last stands for rc, rc_x and dc_x, as far as there is a device for them.
testing::internal::ParamGenerator<Path> paths(const std::string &names);
testing::internal::ParamGenerator<Path> all_paths();
testing::internal::ParamGenerator<Path> two_worker_paths();
std::string path_name(const testing::TestParamInfo<Path> &info);

// By default `a` has an endpoint to `b`. On the self path they are one peer.
class UcpTest : public testing::TestWithParam<Path>
{
public:
    void SetUp() override;
    void TearDown() override;
    // Replaces all peers with a new `a` and `b`, made with `options`.
    void restart();
    void stop();
    Peer &add_sender();
    Peer &add_receiver();
    // In a forked child: the parent's peers are never touched again.
    void forget_peers();

    unsigned progress();
    void wait_until(Call<bool> done, Where where = Where());
    void settle();
    ucs_status_t wait(Op &op, Where where = Where());
    // For a request without a callback, which it frees.
    ucs_status_t wait(ucs_status_ptr_t request, Where where = Where());
    void finish(Op &op, Where where = Where());
    // Every operation that the test has not waited for must succeed.
    void finish_all(Where where = Where());

    Op &op(Op::Kind kind = Op::Send, Where where = Where());
    Op &send(Peer &from, View data, ucp_tag_t tag, Where where = Where());
    Op &send_sync(Peer &from, View data, ucp_tag_t tag, Where where = Where());
    Op &recv(Peer &at, View data, ucp_tag_t tag, ucp_tag_t mask = exact, Where where = Where());
    Op &send_am(Peer &from, unsigned id, const Bytes &header, View data, uint32_t flags = 0,
                Where where = Where());
    Op &send_stream(Peer &from, View data, Where where = Where());
    Op &recv_stream(Peer &at, View data, uint32_t flags, Where where = Where());
    Op &put(View data, uint64_t address, ucp_rkey_h rkey, Where where = Where());
    Op &get(View data, uint64_t address, ucp_rkey_h rkey, Where where = Where());
    // `result` is null for the forms that fetch nothing.
    Op &atomic(ucp_atomic_op_t opcode, View operand, void *result, uint64_t address,
               ucp_rkey_h rkey, Where where = Where());
    Op &flush(Peer &peer, Where where = Where());
    Op &close(Peer &peer, Link &link, uint32_t flags = 0, Where where = Where());
    void set_am_handler(Peer &peer, unsigned id, ucp_am_recv_callback_t handler, void *arg,
                        uint32_t flags = 0);

    void wait_for_arrival(Peer &at, ucp_tag_t tag, Where where = Where());
    // Sends of each kind from `a`, then a flush. The first three need an answer from the peer.
    std::vector<Op *> begin_sends(const Bytes &data);
    // Passes one checked tag message.
    void transfer(Peer &from, Peer &to, size_t size = 8, Where where = Where());

    Options options;
    Peer *a = nullptr;
    Peer *b = nullptr;
    const Bytes nothing;

protected:
    // Everything of SetUp but the peers.
    void prepare();

private:
    std::list<Peer> peers;
    std::list<Op> ops;
    std::string descriptors_before;
};

// The transports that an endpoint reports, each followed by a space.
std::string transports_of(ucp_ep_h ep);
// An AM handler that counts into an unsigned.
ucs_status_t count_am(void *counter, const void *, size_t, void *, size_t,
                      const ucp_am_recv_param_t *);

#endif
