import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.NavigableSet;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;

/** Publishes numbered messages, in one of the three ways to use publisher confirms. */
public class Publish {
    private static final long TIMEOUT_MS = 30_000;
    private static final int WINDOW = 100;

    private final Channel channel;
    private final String queue;

    private Publish(Channel channel, String queue) throws IOException {
        this.channel = channel;
        this.queue = queue;
        channel.queueDeclare(queue, true, false, false, null);
        channel.confirmSelect();
    }

    private void send(int number) throws IOException {
        byte[] body = Integer.toString(number).getBytes(StandardCharsets.UTF_8);
        channel.basicPublish("", queue, MessageProperties.PERSISTENT_BASIC, body);
    }

    /** Waits until a majority of the nodes has each batch on disk. */
    private void inBatches(int count, int batchSize) throws Exception {
        for (int number = 0; number < count; number++) {
            send(number);
            if ((number + 1) % batchSize == 0) channel.waitForConfirmsOrDie(TIMEOUT_MS);
        }
        channel.waitForConfirmsOrDie(TIMEOUT_MS);
    }

    /** Keeps a window of messages in flight, while a listener ticks off the confirms. */
    private void asynchronously(int count) throws Exception {
        NavigableSet<Long> unconfirmed = new ConcurrentSkipListSet<>();
        Semaphore room = new Semaphore(WINDOW);
        AtomicBoolean nacked = new AtomicBoolean();
        channel.addConfirmListener(
                (tag, multiple) -> room.release(settle(unconfirmed, tag, multiple)),
                (tag, multiple) -> {
                    nacked.set(true);
                    room.release(settle(unconfirmed, tag, multiple));
                });
        for (int number = 0; number < count; number++) {
            acquire(room, 1);
            unconfirmed.add(channel.getNextPublishSeqNo());
            send(number);
        }
        acquire(room, WINDOW);
        if (nacked.get()) throw new IOException("the broker refused a message");
    }

    private static int settle(NavigableSet<Long> unconfirmed, long tag, boolean multiple) {
        NavigableSet<Long> settled = unconfirmed.subSet(multiple ? 0 : tag, true, tag, true);
        int count = settled.size();
        settled.clear();
        return count;
    }

    private static void acquire(Semaphore room, int count) throws Exception {
        if (!room.tryAcquire(count, TIMEOUT_MS, TimeUnit.MILLISECONDS))
            throw new TimeoutException("no confirm came");
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length != 4 || !arguments[0].matches("each|batch|async")) {
            System.err.println("usage: Publish each|batch|async URL QUEUE COUNT");
            System.exit(2);
        }
        int count = Integer.parseInt(arguments[3]);
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(arguments[1]);
        try (Connection connection = factory.newConnection()) {
            Publish publish = new Publish(connection.createChannel(), arguments[2]);
            switch (arguments[0]) {
                case "each" -> publish.inBatches(count, 1);
                case "batch" -> publish.inBatches(count, 100);
                default -> publish.asynchronously(count);
            }
        }
        System.out.println(count + " confirmed");
    }
}
