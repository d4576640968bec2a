// Connection by socket address, through the public interface.
#include "../common/net.h"

#include <uct/api/uct.h>

#include <mutex>

namespace
{

// One worker's connection manager. Its callbacks add to a journal.
struct Side {
    Side()
    {
        uct_component_h *components;
        uct_cm_config_t *config;
        unsigned count;

        must(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &async));
        must(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
        must(uct_query_components(&components, &count));
        for (unsigned i = 0; i < count && cm == nullptr; i++) {
            uct_component_attr_t attr{};
            attr.field_mask = UCT_COMPONENT_ATTR_FIELD_FLAGS;
            must(uct_component_query(components[i], &attr));
            if (attr.flags & UCT_COMPONENT_FLAG_CM) {
                must(uct_cm_config_read(components[i], nullptr, nullptr, &config));
                must(uct_cm_open(components[i], worker, config, &cm));
                uct_config_release(config);
            }
        }
        uct_release_component_list(components);
    }
    Side(const Side &) = delete;
    ~Side()
    {
        destroy();
        uct_cm_close(cm);
        uct_worker_destroy(worker);
        ucs_async_context_destroy(async);
    }
    void destroy()
    {
        if (ep != nullptr)
            uct_ep_destroy(ep);
        if (listener != nullptr)
            uct_listener_destroy(listener);
        ep = nullptr;
        listener = nullptr;
    }

    static void note(void *arg, const std::string &entry)
    {
        Side &side = *static_cast<Side *>(arg);
        std::lock_guard<std::mutex> guard(side.mutex);
        side.journal.push_back(entry);
    }
    std::string next(Where where = Where())
    {
        poll_until([] { return 0U; },
                   [&] {
                       std::lock_guard<std::mutex> guard(mutex);
                       return journal.size() > read;
                   },
                   where);
        std::lock_guard<std::mutex> guard(mutex);
        return journal[read++];
    }
    static Bytes data_of(const uct_cm_remote_data_t *remote)
    {
        return bytes_at(remote->conn_priv_data, remote->conn_priv_data_length);
    }

    ucs_status_t listen(const SocketAddress &address)
    {
        uct_listener_params_t params{};
        params.field_mask =
            UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB | UCT_LISTENER_PARAM_FIELD_USER_DATA;
        params.user_data = this;
        params.conn_request_cb = [](uct_listener_h, void *arg,
                                    const uct_cm_listener_conn_request_args_t *args) {
            sockaddr_storage from{};
            memcpy(&from, args->client_address.addr, args->client_address.addrlen);
            static_cast<Side *>(arg)->request = args->conn_request;
            note(arg, "request " + SocketAddress(from).ip() + " " + args->dev_name + " " +
                          data_of(args->remote_data));
        };
        return uct_listener_create(cm, address.ucs().addr, address.ucs().addrlen, &params,
                                   &listener);
    }
    SocketAddress listen_on(const char *ip)
    {
        uct_listener_attr_t attr{};
        attr.field_mask = UCT_LISTENER_ATTR_FIELD_SOCKADDR;
        must(listen(SocketAddress(ip, 0)));
        must(uct_listener_query(listener, &attr));
        return SocketAddress(attr.sockaddr);
    }

    ucs_status_t create(uct_ep_params_t params, const Bytes &data)
    {
        params.field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                             UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                             UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB;
        if (!data.empty())
            params.field_mask |= UCT_EP_PARAM_FIELD_PRIV_DATA | UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
        params.cm = cm;
        params.user_data = this;
        params.sockaddr_cb_flags = UCT_CB_FLAG_ASYNC;
        params.private_data = data.data();
        params.private_data_length = data.size();
        params.disconnect_cb = [](uct_ep_h, void *arg) { note(arg, "disconnect"); };
        return uct_ep_create(&params, &ep);
    }
    ucs_status_t connect(const SocketAddress &to, const Bytes &data, uct_ep_params_t params = {})
    {
        ucs_sock_addr_t address = to.ucs();
        params.field_mask |=
            UCT_EP_PARAM_FIELD_SOCKADDR | UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT;
        params.sockaddr = &address;
        params.sockaddr_cb_client = [](uct_ep_h, void *arg,
                                       const uct_cm_ep_client_connect_args_t *args) {
            note(arg, args->status == UCS_OK ? "connect " + data_of(args->remote_data)
                                             : ucs_status_string(args->status));
        };
        return create(params, data);
    }
    ucs_status_t accept(uct_conn_request_h which, const Bytes &data, uct_ep_params_t params = {})
    {
        params.field_mask |=
            UCT_EP_PARAM_FIELD_CONN_REQUEST | UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER;
        params.conn_request = which;
        params.sockaddr_cb_server = [](uct_ep_h, void *arg,
                                       const uct_cm_ep_server_conn_notify_args_t *args) {
            note(arg, args->status == UCS_OK ? "notify" : ucs_status_string(args->status));
        };
        return create(params, data);
    }

    ucs_async_context_t *async = nullptr;
    uct_worker_h worker = nullptr;
    uct_cm_h cm = nullptr;
    uct_listener_h listener = nullptr;
    uct_conn_request_h request = nullptr;
    uct_ep_h ep = nullptr;
    std::mutex mutex;
    std::vector<std::string> journal;
    size_t read = 0;
};

struct TcpCm : testing::Test {
    SocketAddress request()
    {
        SocketAddress address = server.listen_on("127.0.0.1");
        must(client.connect(address, "hello"));
        EXPECT_EQ(server.next(), "request 127.0.0.1 lo hello");
        return address;
    }
    void accept()
    {
        must(server.accept(server.request, "welcome"));
        EXPECT_EQ(client.next(), "connect welcome");
    }
    Side server, client;
};

TEST_F(TcpCm, ConnectsAndDisconnects)
{
    for (const std::string ip : {"127.0.0.1", "::1"}) {
        must(client.connect(server.listen_on(ip.c_str()), pattern(2048)));
        expect_same(server.next(), "request " + ip + " lo " + pattern(2048));
        EXPECT_EQ(uct_ep_disconnect(client.ep, 0), UCS_ERR_BUSY);
        accept();
        must(uct_cm_client_ep_conn_notify(client.ep));
        EXPECT_EQ(server.next(), "notify");

        must(uct_ep_disconnect(client.ep, 0));
        EXPECT_EQ(server.next(), "disconnect");
        EXPECT_EQ(uct_ep_disconnect(client.ep, 0), UCS_INPROGRESS);
        must(uct_ep_disconnect(server.ep, 0));
        EXPECT_EQ(client.next(), "disconnect");
        EXPECT_EQ(uct_ep_disconnect(client.ep, 0), UCS_ERR_NOT_CONNECTED);
        client.destroy();
        server.destroy();
    }
}

TEST_F(TcpCm, ResolvesAndPacks)
{
    SocketAddress local("127.0.0.7", 0);
    ucs_sock_addr_t from = local.ucs();
    uct_ep_params_t resolving{}, packing{};
    uct_ep_connect_params_t data = {UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA |
                                        UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH,
                                    "late", 4};

    resolving.field_mask = UCT_EP_PARAM_FIELD_CM_RESOLVE_CB;
    resolving.cm_resolve_cb = [](void *arg, const uct_cm_ep_resolve_args_t *args) {
        Side::note(arg, args->status == UCS_OK ? args->dev_name : "unresolved");
        return UCS_OK;
    };
    packing.field_mask = UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB | UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR;
    packing.local_sockaddr = &from;
    packing.sockaddr_pack_cb = [](void *, const uct_cm_ep_priv_data_pack_args_t *, void *buffer) {
        return ssize_t(sprintf(static_cast<char *>(buffer), "packed"));
    };

    SocketAddress address = server.listen_on("127.0.0.1");
    must(client.connect(address, "", resolving));
    EXPECT_EQ(client.next(), "lo");
    must(uct_ep_connect(client.ep, &data));
    EXPECT_EQ(server.next(), "request 127.0.0.1 lo late");
    must(server.accept(server.request, "", packing));
    EXPECT_EQ(client.next(), "connect packed");

    Side second, third;
    must(second.connect(address, "", packing));
    EXPECT_EQ(server.next(), "request 127.0.0.7 lo packed");
    must(third.connect(SocketAddress("127.0.0.1", 1), "", resolving));
    EXPECT_EQ(third.next(), "unresolved");
}

TEST_F(TcpCm, ANotifyOutlivesItsEndpoint)
{
    Side other_worker;

    request();
    must(other_worker.accept(server.request, "welcome"));
    EXPECT_EQ(client.next(), "connect welcome");
    must(uct_cm_client_ep_conn_notify(client.ep));
    client.destroy();
    EXPECT_EQ(other_worker.next(), "notify");
    EXPECT_EQ(other_worker.next(), "disconnect");
}

TEST_F(TcpCm, TellsTheServerOfAClientThatLeft)
{
    request();
    accept();
    client.destroy();
    EXPECT_EQ(server.next(), ucs_status_string(UCS_ERR_CONNECTION_RESET));
}

TEST_F(TcpCm, TellsTheClientWhyItFailed)
{
    SocketAddress address = request();
    must(uct_listener_reject(server.listener, server.request));
    EXPECT_EQ(client.next(), ucs_status_string(UCS_ERR_REJECTED));
    server.destroy();
    client.destroy();

    request();
    server.destroy();
    EXPECT_EQ(client.next(), ucs_status_string(UCS_ERR_NOT_CONNECTED));
    client.destroy();

    must(client.connect(address, "hello"));
    EXPECT_EQ(client.next(), ucs_status_string(UCS_ERR_NOT_CONNECTED));
    client.destroy();

    must(client.connect(SocketAddress("10.78.0.2", 7000), "hello"));
    EXPECT_EQ(client.next(), ucs_status_string(UCS_ERR_UNREACHABLE));
    client.destroy();

    expect_text(output_of([&] { expect_error(client.connect(address, pattern(2049))); }), "2048");
}

TEST_F(TcpCm, APortIsBusyOnlyWhileItHasAListener)
{
    SocketAddress address = request();
    Side successor;

    accept();
    EXPECT_EQ(successor.listen(address), UCS_ERR_BUSY);
    server.destroy();
    EXPECT_EQ(successor.listen(address), UCS_OK);
}

TEST_F(TcpCm, DropsStrangers)
{
    SocketAddress address = server.listen_on("127.0.0.1");
    Stranger idle(address, "");

    for (const Bytes &greeting : strange_greetings()) {
        Stranger stranger(address, greeting);
        poll_until([] { return 0U; }, [&] { return stranger.dropped(); });
    }
    must(client.connect(address, "hello"));
    EXPECT_EQ(server.next(), "request 127.0.0.1 lo hello");
}

} // namespace
