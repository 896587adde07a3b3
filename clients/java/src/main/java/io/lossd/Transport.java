package io.lossd;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.ManagedChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.netty.shaded.io.netty.channel.MultiThreadIoEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.nio.NioIoHandler;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioDomainSocketChannel;
import io.grpc.netty.shaded.io.netty.util.concurrent.DefaultThreadFactory;
import java.net.UnixDomainSocketAddress;
import java.util.concurrent.TimeUnit;

/**
 * The way to an address.
 *
 * @param release ends any thread that gRPC does not own, once the channel has closed
 */
record Transport(ManagedChannelBuilder<?> builder, Runnable release) {
  static Transport to(String address, ChannelCredentials credentials) {
    if (!address.startsWith("unix:")) {
      return new Transport(
          Grpc.newChannelBuilder(address, credentials).defaultLoadBalancingPolicy("round_robin"),
          () -> {});
    }
    // The JDK's own Unix sockets work on every system, and gRPC's need Linux.
    var socket = UnixDomainSocketAddress.of(address.replaceFirst("^unix:(//)?", ""));
    var threads =
        new MultiThreadIoEventLoopGroup(
            1, new DefaultThreadFactory("lossd-unix", true), NioIoHandler.newFactory());
    var builder =
        NettyChannelBuilder.forAddress(socket, credentials)
            .channelType(NioDomainSocketChannel.class, UnixDomainSocketAddress.class)
            .eventLoopGroup(threads)
            // Netty warns of an option that is only for TCP.
            .withOption(ChannelOption.SO_KEEPALIVE, null)
            .overrideAuthority("localhost");
    return new Transport(builder, () -> threads.shutdownGracefully(0, 0, TimeUnit.SECONDS));
  }
}
