#include "fixture.h"

#include <unistd.h>

void PrintTo(const Path &path, std::ostream *stream)
{
    *stream << path.name;
}

static bool has_device_for(const Path &path)
{
    return access("/dev/infiniband/uverbs0", F_OK) == 0 &&
           (std::string(path.name) == "rc" || access("/sys/module/mlx5_ib", F_OK) == 0 ||
            access("/sys/class/infiniband/mlx5_0", F_OK) == 0 ||
            access("/sys/class/infiniband/mlx5_bond_0", F_OK) == 0);
}

testing::internal::ParamGenerator<Path> paths(const std::string &names)
{
    static const Path known[] = {
        {"self", "self", true, false},      {"shm", "shm", true, false},
        {"shm_nocma", "shm", false, false}, {"tcp", "tcp", true, false},
        {"veth", "tcp", true, true},        {"tcp_and_shm", "tcp,shm", true, false},
        {"rc", "rc_verbs", true, false},    {"rc_x", "rc_mlx5", true, false},
        {"dc_x", "dc_mlx5", true, false}};
    const auto is_named = [&](const std::string &name) {
        return (" " + names + " ").find(" " + name + " ") != std::string::npos;
    };
    std::vector<Path> chosen;
    for (const Path &path : known)
        if (path.is_rdma() ? (is_named("rc") || is_named(path.name)) && has_device_for(path)
                           : is_named(path.name))
            chosen.push_back(path);
    return testing::ValuesIn(chosen);
}

testing::internal::ParamGenerator<Path> all_paths()
{
    return paths("self shm shm_nocma tcp veth rc");
}

testing::internal::ParamGenerator<Path> two_worker_paths()
{
    return paths("shm shm_nocma tcp veth rc");
}

std::string path_name(const testing::TestParamInfo<Path> &info)
{
    return info.param.name;
}

void UcpTest::prepare()
{
    set_env("UCX_TLS", GetParam().tls);
    if (!GetParam().cma)
        set_env("UCX_SHM_CMA", "n");
    if (GetParam().veth)
        create_veth_hosts();
    descriptors_before = descriptors(false);
}

void UcpTest::SetUp()
{
    prepare();
    restart();
}

void UcpTest::TearDown()
{
    // After a failure the library may still point into the test's stack, so it is called no more.
    if (!HasFailure())
        stop();
    enter(Host::Home);
    if (HasFailure())
        return;
    std::string now = descriptors(false);
    EXPECT_LE(count_lines(now), count_lines(descriptors_before)) << "descriptors leaked; before:\n"
                                                                 << descriptors_before << "after:\n"
                                                                 << now;
}

void UcpTest::restart()
{
    stop();
    a = &add_sender();
    b = std::string(GetParam().name) == "self" ? a : &add_receiver();
    a->connect(b->address);
}

void UcpTest::stop()
{
    for (const Op &unfinished : ops)
        if (!unfinished.done)
            fail("this operation never completed", unfinished.origin);
    for (Peer &peer : peers)
        peer.paused = false;
    // The second side to close may find the connection gone, so any status will do.
    for (Peer &peer : peers)
        for (Link &link : peer.links)
            if (link.ep)
                wait(close(peer, link, link.errors ? UCP_EP_CLOSE_FLAG_FORCE : 0));
    for (Peer &peer : peers)
        peer.destroy();
    peers.clear();
    ops.clear();
}

Peer &UcpTest::add_sender()
{
    choose_devx_for(false);
    return peers.emplace_back(GetParam().veth ? Host::Left : Host::Home, options);
}

Peer &UcpTest::add_receiver()
{
    choose_devx_for(true);
    return peers.emplace_back(GetParam().veth ? Host::Right : Host::Home, options);
}

void UcpTest::forget_peers()
{
    peers.clear();
    ops.clear();
    a = b = nullptr;
}

unsigned UcpTest::progress()
{
    unsigned events = 0;
    for (const Peer &peer : peers)
        events += peer.paused ? 0 : peer.progress();
    return events;
}

void UcpTest::wait_until(Call<bool> done, Where where)
{
    poll_until([&] { return progress(); }, done, where);
}

void UcpTest::settle()
{
    poll_a_while([&] { return progress(); });
}

ucs_status_t UcpTest::wait(Op &op, Where where)
{
    if (!op.done)
        wait_until([&] { return op.done; }, where);
    op.judged = true;
    return op.status;
}

ucs_status_t UcpTest::wait(ucs_status_ptr_t request, Where where)
{
    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_RAW_STATUS(request);
    wait_until([&] { return ucp_request_check_status(request) != UCS_INPROGRESS; }, where);
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

void UcpTest::finish(Op &op, Where where)
{
    must(wait(op, where), where);
}

void UcpTest::finish_all(Where where)
{
    testing::ScopedTrace trace(where.file, where.line, "waited for here");
    for (Op &begun : ops)
        if (!begun.judged)
            finish(begun, begun.origin);
}

Op &UcpTest::op(Op::Kind kind, Where where)
{
    return ops.emplace_back(kind, where);
}

Op &UcpTest::send(Peer &from, View data, ucp_tag_t tag, Where where)
{
    Op &o = op(Op::Send, where);
    return o.start(ucp_tag_send_nbx(from.ep(), o.input(data), data.count, tag, &o.param));
}

Op &UcpTest::send_sync(Peer &from, View data, ucp_tag_t tag, Where where)
{
    Op &o = op(Op::Send, where);
    return o.start(ucp_tag_send_sync_nbx(from.ep(), o.input(data), data.count, tag, &o.param));
}

Op &UcpTest::recv(Peer &at, View data, ucp_tag_t tag, ucp_tag_t mask, Where where)
{
    Op &o = op(Op::TagRecv, where);
    return o.start(ucp_tag_recv_nbx(at.worker(), o.output(data), data.count, tag, mask, &o.param));
}

Op &UcpTest::send_am(Peer &from, unsigned id, const Bytes &header, View data, uint32_t flags,
                     Where where)
{
    Op &o = op(Op::Send, where).flags(flags);
    return o.start(ucp_am_send_nbx(from.ep(), id, header.empty() ? nullptr : header.data(),
                                   header.size(), o.input(data), data.count, &o.param));
}

Op &UcpTest::send_stream(Peer &from, View data, Where where)
{
    Op &o = op(Op::Send, where);
    return o.start(ucp_stream_send_nbx(from.ep(), o.input(data), data.count, &o.param));
}

Op &UcpTest::recv_stream(Peer &at, View data, uint32_t flags, Where where)
{
    Op &o = op(Op::DataRecv, where).flags(flags);
    return o.start(ucp_stream_recv_nbx(at.ep(), o.output(data), data.count, &o.length, &o.param));
}

Op &UcpTest::put(View data, uint64_t address, ucp_rkey_h rkey, Where where)
{
    Op &o = op(Op::Send, where);
    return o.start(ucp_put_nbx(a->ep(), o.input(data), data.count, address, rkey, &o.param));
}

Op &UcpTest::get(View data, uint64_t address, ucp_rkey_h rkey, Where where)
{
    Op &o = op(Op::Send, where);
    return o.start(
        ucp_get_nbx(a->ep(), o.output(data, Side::Near), data.count, address, rkey, &o.param));
}

Op &UcpTest::atomic(ucp_atomic_op_t opcode, View operand, void *result, uint64_t address,
                    ucp_rkey_h rkey, Where where)
{
    Op &o = op(Op::Send, where);
    const ucp_datatype_t word = ucp_dt_make_contig(operand.count);
    o.attr(result ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0).param.reply_buffer =
        o.output({result, 1, word}, Side::Near);
    return o.start(ucp_atomic_op_nbx(a->ep(), opcode, o.input({operand.buffer, 1, word}), 1,
                                     address, rkey, &o.param));
}

Op &UcpTest::flush(Peer &peer, Where where)
{
    Op &o = op(Op::Send, where);
    return o.start(ucp_ep_flush_nbx(peer.ep(), &o.param));
}

Op &UcpTest::close(Peer &peer, Link &link, uint32_t flags, Where where)
{
    enter(peer.host);
    Op &o = op(Op::Send, where).flags(flags);
    o.start(ucp_ep_close_nbx(link.ep, &o.param));
    link.ep = nullptr;
    return o;
}

void UcpTest::set_am_handler(Peer &peer, unsigned id, ucp_am_recv_callback_t handler, void *arg,
                             uint32_t flags)
{
    ucp_am_handler_param_t param = {UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                                        UCP_AM_HANDLER_PARAM_FIELD_ARG |
                                        UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                    id, flags, handler, arg};
    must(ucp_worker_set_am_recv_handler(peer.worker(), &param));
}

void UcpTest::wait_for_arrival(Peer &at, ucp_tag_t tag, Where where)
{
    ucp_tag_recv_info_t info{};
    wait_until([&] { return ucp_tag_probe_nb(at.worker(), tag, exact, 0, &info) != nullptr; },
               where);
}

void UcpTest::transfer(Peer &from, Peer &to, size_t size, Where where)
{
    const ucp_tag_t tag = 0x7e577e57;
    Bytes sent = pattern(size, ops.size()), got = blank(size);
    Op &receiving = recv(to, got, tag, exact, where);
    finish(send(from, sent, tag, where), where);
    finish(receiving, where);
    expect_same(got, sent, where);
}

std::vector<Op *> UcpTest::begin_sends(const Bytes &data)
{
    std::vector<Op *> sends = {&send_sync(*a, {&data[0], 8}, 1), &send(*a, data, 1),
                               &send_am(*a, 1, nothing, data, UCP_AM_SEND_FLAG_RNDV)};
    for (size_t size = 0; size < flood_bytes; size += 4 * KiB)
        sends.push_back(&send(*a, {&data[0], 4 * KiB}, 2));
    sends.push_back(&send_stream(*a, data));
    sends.push_back(&flush(*a));
    return sends;
}
