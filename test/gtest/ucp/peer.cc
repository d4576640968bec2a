#include "fixture.h"

Op::Op(Kind kind, Where where) : origin(where)
{
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = this;
    if (kind == Send) {
        param.cb.send = [](void *request, ucs_status_t status, void *op) {
            static_cast<Op *>(op)->called_back(request, status);
        };
        return;
    }
    attr(UCP_OP_ATTR_FIELD_RECV_INFO);
    if (kind == TagRecv) {
        param.recv_info.tag_info = &info;
        param.cb.recv = [](void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                           void *op) {
            if (status == UCS_OK || status == UCS_ERR_MESSAGE_TRUNCATED)
                static_cast<Op *>(op)->info = *info;
            static_cast<Op *>(op)->called_back(request, status);
        };
    } else {
        param.recv_info.length = &length;
        param.cb.recv_stream = [](void *request, ucs_status_t status, size_t length, void *op) {
            static_cast<Op *>(op)->length = length;
            static_cast<Op *>(op)->called_back(request, status);
        };
    }
}

Op &Op::type(ucp_datatype_t datatype)
{
    // Plain bytes go without the field, which is the library's shortest path.
    param.datatype = datatype;
    return attr(datatype == ucp_dt_make_contig(1) ? 0 : UCP_OP_ATTR_FIELD_DATATYPE);
}

Op &Op::flags(uint32_t flags)
{
    param.flags = flags;
    return attr(flags ? UCP_OP_ATTR_FIELD_FLAGS : 0);
}

Op &Op::attr(uint32_t mask)
{
    param.op_attr_mask |= mask;
    return *this;
}

void *Op::mirror(View data, Side side, bool is_output)
{
    const ucs_memory_type_t memory = memory_of(side);
    const ucp_datatype_t kind = data.type & UCP_DATATYPE_CLASS_MASK;
    auto place = [&](void *buffer, size_t size) -> void * {
        if (buffer == nullptr || size == 0)
            return buffer;
        return mirrors.emplace_back(is_output ? buffer : nullptr, load(buffer, size), memory)
            .copy.data;
    };

    type(data.type);
    if (memory != UCS_MEMORY_TYPE_HOST && kind == UCP_DATATYPE_CONTIG)
        return place(data.buffer, data.count * (data.type >> UCP_DATATYPE_SHIFT));
    if (memory == UCS_MEMORY_TYPE_HOST || kind != UCP_DATATYPE_IOV || data.buffer == nullptr)
        return data.buffer;
    for (size_t i = 0; i < data.count; i++) {
        const ucp_dt_iov_t &entry = static_cast<ucp_dt_iov_t *>(data.buffer)[i];
        mirrored_iov.push_back({place(entry.buffer, entry.length), entry.length});
    }
    return mirrored_iov.data();
}

void *Op::input(View data, Side side)
{
    return mirror(data, side, false);
}

void *Op::output(View data, Side side)
{
    return mirror(data, side, true);
}

// Freeing the copies at once shows any later use of them.
void Op::complete(ucs_status_t result)
{
    for (const Mirror &used : mirrors)
        if (used.home)
            store(used.home, used.copy.bytes());
    mirrors.clear();
    done = true;
    status = result;
}

Op &Op::start(ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result)) {
        if (done)
            ADD_FAILURE_AT(origin.file, origin.line) << "both a callback and an immediate status";
        immediate = true;
        complete(UCS_PTR_RAW_STATUS(result));
    } else if (done) {
        ucp_request_free(result);
    } else {
        request = result;
    }
    return *this;
}

void Op::called_back(void *completed, ucs_status_t result)
{
    if (done || result == UCS_INPROGRESS || (request && request != completed))
        ADD_FAILURE_AT(origin.file, origin.line)
            << (done ? "a second" : "a wrong") << " completion, with " << ucs_status_string(result);
    complete(result);
    if (request)
        ucp_request_free(request);
    request = nullptr;
}

Options::Options()
{
    context.field_mask = UCP_PARAM_FIELD_FEATURES;
    context.features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                       UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
    worker.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    worker.thread_mode = UCS_THREAD_MODE_SINGLE;
}

Peer::Peer(Host host, const Options &options) : host(host), err_mode(options.err_mode)
{
    enter(host);
    must(ucp_init(&options.context, nullptr, &own_context));
    must(ucp_worker_create(own_context, &options.worker, &own_worker));
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    must(ucp_worker_query(own_worker, &attr));
    address = bytes_at(attr.address, attr.address_length);
    ucp_worker_release_address(own_worker, attr.address);
}

ucp_context_h Peer::context() const
{
    enter(host);
    return own_context;
}

ucp_worker_h Peer::worker() const
{
    enter(host);
    return own_worker;
}

ucp_ep_h Peer::ep() const
{
    enter(host);
    return links.back().ep;
}

Link &Peer::link()
{
    return links.back();
}

ucs_status_t Peer::create_ep(ucp_ep_params_t params)
{
    Link &link = links.emplace_back();
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    // The handler would get a test's user_data in place of the link.
    if (!(params.field_mask & UCP_EP_PARAM_FIELD_USER_DATA))
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = err_mode;
    params.err_handler.arg = &link;
    params.err_handler.cb = [](void *arg, ucp_ep_h ep, ucs_status_t status) {
        Link *failed = static_cast<Link *>(arg);
        EXPECT_EQ(failed->ep, ep) << "the error handler ran for a closed or unknown endpoint";
        EXPECT_EQ(++failed->errors, 1U) << "the error handler ran again";
        expect_error(status);
        failed->error = status;
    };
    ucs_status_t status = ucp_ep_create(worker(), &params, &link.ep);
    if (status != UCS_OK)
        links.pop_back();
    return status;
}

Link &Peer::connect(const Bytes &remote, Where where)
{
    // A copy of the exact size, gone after the call, shows a late or long read to ASan.
    std::vector<char> copy(remote.begin(), remote.end());
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(copy.data());
    must(create_ep(params), where);
    return link();
}

unsigned Peer::progress() const
{
    return own_worker ? ucp_worker_progress(worker()) : 0;
}

void Peer::destroy()
{
    if (!own_worker)
        return;
    ucp_worker_destroy(worker());
    ucp_cleanup(own_context);
    own_worker = nullptr;
    links.clear();
}

Region::Region(Peer &owner, Kind kind, size_t size, unsigned prot) : size(size), owner(owner)
{
    const ucs_memory_type_t memory = memory_of(Side::Far);
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | (prot ? UCP_MEM_MAP_PARAM_FIELD_PROT : 0);
    params.length = size;
    params.prot = prot;
    if (kind == Allocated) {
        params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        params.memory_type = memory;
        params.flags = UCP_MEM_MAP_ALLOCATE;
    } else {
        // With a margin on each side, where a stray access can be seen.
        user_memory = blank(size + 128);
        params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_ADDRESS;
        params.address = memory == UCS_MEMORY_TYPE_HOST
                             ? &user_memory[64]
                             : user_gpu_memory.emplace(user_memory, memory).data + 64;
    }
    // The library starts on the GPU that is in use.
    if (memory != UCS_MEMORY_TYPE_HOST)
        cuda();
    must(ucp_mem_map(owner.context(), &params, &memh));

    ucp_mem_attr_t attr{};
    attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
    must(ucp_mem_query(memh, &attr));
    data = static_cast<char *>(kind == Allocated ? attr.address : params.address);
    write(blank(size));

    void *packed = nullptr;
    size_t packed_size = 0;
    must(ucp_rkey_pack(owner.context(), memh, &packed, &packed_size));
    key = bytes_at(packed, packed_size);
    ucp_rkey_buffer_release(packed);
}

Region::~Region()
{
    if (testing::Test::HasFailure())
        return;
    for (ucp_rkey_h rkey : rkeys)
        ucp_rkey_destroy(rkey);
    if (memh)
        unmap();
    if (!user_memory.empty())
        expect_same(load(data - 64, 64) + load(data + size, 64), blank(128));
}

ucp_rkey_h Region::unpack(ucp_ep_h ep)
{
    std::vector<char> copy(key.begin(), key.end());
    ucp_rkey_h rkey = nullptr;
    must(ucp_ep_rkey_unpack(ep, copy.data(), &rkey));
    rkeys.push_back(rkey);
    return rkey;
}

void Region::unmap()
{
    EXPECT_EQ(ucp_mem_unmap(owner.context(), memh), UCS_OK);
    memh = nullptr;
}

uint64_t Region::at(size_t offset) const
{
    return uintptr_t(data) + offset;
}

Bytes Region::bytes() const
{
    return load(data, size);
}

void Region::write(const Bytes &content, size_t offset) const
{
    store(data + offset, content);
}

std::string transports_of(ucp_ep_h ep)
{
    ucp_transport_entry_t entries[16] = {};
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports = {entries, 16, sizeof(entries[0])};
    must(ucp_ep_query(ep, &attr));
    std::string names;
    for (unsigned i = 0; i < attr.transports.num_entries; i++) {
        require(entries[i].transport_name && entries[i].device_name);
        names += std::string(entries[i].transport_name) + " ";
    }
    return names;
}

ucs_status_t count_am(void *counter, const void *, size_t, void *, size_t,
                      const ucp_am_recv_param_t *)
{
    ++*static_cast<unsigned *>(counter);
    return UCS_OK;
}
