package rig

import (
	"context"
	"net"
	"sync"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// advertisedListener makes kfake, which advertises its listener's address, advertise a proxy's.
type advertisedListener struct {
	net.Listener
	advertised net.Addr
}

func (l advertisedListener) Addr() net.Addr { return l.advertised }

func (k *Kafka) startFake(options KafkaOptions) {
	var direct sync.Map // from a proxy's address to its broker's
	listen := func(network, _ string) (net.Listener, error) {
		listener, err := net.Listen(network, loopback(0))
		if err != nil {
			return nil, err
		}
		proxy := StartProxy(k.t, listener.Addr().String())
		k.Proxies, k.Addrs = append(k.Proxies, proxy), append(k.Addrs, proxy.Addr)
		direct.Store(proxy.Addr, listener.Addr().String())
		advertised, err := net.ResolveTCPAddr(network, proxy.Addr)
		return advertisedListener{listener, advertised}, err
	}
	opts := []kfake.Opt{
		kfake.NumBrokers(options.Brokers),
		kfake.DefaultNumPartitions(options.Partitions),
		kfake.BrokerConfigs(options.Properties),
		kfake.ListenFn(listen),
	}
	if !options.NoAutoCreate {
		opts = append(opts, kfake.AllowAutoTopicCreation())
	}
	cluster, err := kfake.NewCluster(append(opts, options.Fake...)...)
	require.NoError(k.t, err)
	k.t.Cleanup(cluster.Close)
	k.Fake = cluster
	k.clientOptions = []kgo.Opt{
		kgo.SeedBrokers(k.Addrs...),
		kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			if target, found := direct.Load(addr); found {
				addr = target.(string)
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}),
	}
}
