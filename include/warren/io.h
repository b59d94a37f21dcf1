/* One node's view of the outside: clock, timers, threads, sockets and files. There are two
 * implementations, chosen at link time: src/io on libuv and OpenSSL, and the simulated one in
 * tests/sim. Loop thread only, unless a call says otherwise. A callback is never made from inside
 * the call that asked for it. Failures are negative errno values. */
#pragma once

#include "warren/buffer.h"

struct io;

/* ---- Time and chance ---- */

uint64_t io_now_ms(struct io *io);  /* Monotonic and cheap: it is read once a wake-up. */
uint64_t io_now_us(struct io *io);  /* The same clock, read now. Any thread. */
uint64_t io_wall_ms(struct io *io); /* Since 1970. May jump. */
void io_random(struct io *io, void *to, size_t size); /* Fit for secrets. */

typedef void io_callback(void *context);

struct io_timer *io_timer_create(struct io *io, io_callback *on_due, void *context);
void io_timer_destroy(struct io_timer *timer); /* Accepts NULL. Safe from its own callback. */
void io_timer_start(struct io_timer *timer,
                    uint64_t delay_ms); /* Once; replaces an earlier start. */
void io_timer_stop(struct io_timer *timer);
bool io_timer_is_running(const struct io_timer *timer);

/* Work put off to the end of this turn of the loop, so that all input of one turn shares one batch,
 * one disk write and one send. Tasks run in order, those they schedule too; then streams flush. */
struct io_task {
    io_callback *run;
    void *context;
    bool scheduled; /* This and the links are io's. */
    struct io_task *prev, *next;
};

void io_task_schedule(struct io *io, struct io_task *task); /* Does nothing if already scheduled. */
void io_task_cancel(struct io *io, struct io_task *task);

/* For this long the loop polls instead of sleeping, and gives way to any other thread that can run.
 * It is for an answer that will come sooner than a sleeping core wakes. */
void io_stay_awake(struct io *io, uint64_t duration_us);

/* ---- Other threads ---- */

enum io_lane {
    IO_LANE_LOG,        /* One thread, in order: nothing else may delay a commit. */
    IO_LANE_READ,       /* A few threads, in any order: cold reads. */
    IO_LANE_BACKGROUND, /* One thread, in order: snapshots, compaction, streams. */
    IO_LANE_COMPUTE,    /* One thread, in order: password hashes. */
    IO_LANES
};

/* Runs `work` off the loop and then `done` on it. Both always run: see io_drain. */
void io_work(struct io *io, enum io_lane lane, io_callback *work, io_callback *done, void *context);

/* Blocks until no work is queued or running, calling each `done` and nothing else. For shutdown and
 * for offline tools. */
void io_drain(struct io *io);

/* ---- Streams ---- */

struct io_stream;
struct io_tls; /* Made by io_system.h. The simulation has no TLS and passes NULL. */

struct io_stream_handlers {
    /* A dialled stream is ready, its TLS handshake included. Not called for accepted ones. */
    void (*on_connected)(void *context);
    /* Returns how many bytes it used. The rest is offered again with the next bytes, or after
     * io_stream_resume. An idle stream holds no buffer. */
    size_t (*on_data)(void *context, struct bytes data);
    /* The socket took some of the output, at once or after a wait. May be NULL. */
    void (*on_drained)(void *context);
    /* The stream is over and gone: 0 for an orderly end, -ECONNREFUSED if nothing listens,
     * -EKEYREJECTED if TLS refused the other side's secret or certificate (or it refused ours),
     * -EPROTO if the other side does not speak TLS, -ENXIO if the host's name is unknown. */
    void (*on_closed)(void *context, int status);
};

struct io_stream_ends {
    char peer_host[46], local_host[46];
    uint16_t peer_port, local_port;
    bool peer_is_loopback;
    bool is_tls;
    char certificate_name[256]; /* The common name of a verified client certificate, or empty. */
};

/* Addresses are "HOST:PORT", with a name, an IPv4 address or a bracketed IPv6 one. `on_accept`
 * gets the stream before any TLS handshake, and must give it handlers or close it. */
struct io_listener *io_listen(struct io *io, const char *address, struct io_tls *tls,
                              void (*on_accept)(void *context, struct io_stream *stream),
                              void *context, struct problem *problem);
void io_listener_close(struct io_listener *listener); /* Accepts NULL. */

struct io_stream *io_connect(struct io *io, const char *address, struct io_tls *tls,
                             const struct io_stream_handlers *handlers, void *context);
void io_stream_set_handlers(struct io_stream *stream, const struct io_stream_handlers *handlers,
                            void *context);
void io_stream_ends(const struct io_stream *stream, struct io_stream_ends *ends);

/* What is added to this buffer goes out at the end of the turn, in one write. Ask for it again
 * after any other call on the stream, and in each turn. */
struct buffer *io_stream_output(struct io_stream *stream);
/* The same as adding to the output, but large pieces are encrypted without a copy. */
void io_stream_write(struct io_stream *stream, struct bytes bytes);
/* Sends now instead of at the end of the turn. Makes no callback. */
void io_stream_flush(struct io_stream *stream);
size_t io_stream_unsent_bytes(const struct io_stream *stream);

void io_stream_pause(struct io_stream *stream); /* No on_data until resumed. */
void io_stream_resume(struct io_stream *stream);

/* After either, no handler is called. Both are safe from a handler. */
void io_stream_close(struct io_stream *stream); /* Sends what is unsent first, for a few seconds. */
void io_stream_abort(struct io_stream *stream);

/* ---- Files: these block and work from any thread, so call them from io_work or at start ---- */

enum io_open_flags {
    IO_OPEN_READ = 0,
    IO_OPEN_WRITE = 1,  /* And read. */
    IO_OPEN_CREATE = 2, /* If missing; private to this user. */
    IO_OPEN_DIRECT = 4, /* Past the page cache: memory, offsets and sizes in IO_BLOCK_BYTES. */
};
#define IO_BLOCK_BYTES 4096

int io_file_open(struct io *io, const char *path, int flags); /* A descriptor. */
void io_file_close(struct io *io, int file);
int64_t io_file_read(struct io *io, int file, void *to, size_t size,
                     uint64_t offset); /* Short only at the end. */
int io_file_write(struct io *io, int file, struct bytes bytes, uint64_t offset); /* All of it. */
int io_file_sync(struct io *io, int file);                                       /* fdatasync. */
int io_file_allocate(struct io *io, int file, uint64_t size);
int io_file_truncate(struct io *io, int file, uint64_t size);
int64_t io_file_size(struct io *io, int file);
int io_file_lock(struct io *io, int file); /* Until closed; -EWOULDBLOCK if another holds it. */

/* Creating, renaming and removing are durable only after io_directory_sync. */
int io_path_rename(struct io *io, const char *from, const char *to);
int io_path_remove(struct io *io, const char *path); /* A file or an empty directory. */
/* With parents, and durably; fine if it exists. */
int io_directory_create(struct io *io, const char *path);
int io_directory_sync(struct io *io, const char *path);
int io_directory_list(struct io *io, const char *path,
                      void (*on_name)(void *context, const char *name), void *context);

/* ---- What the machine has left ---- */

struct io_resources {
    uint64_t disk_free_bytes;
    uint64_t memory_used_bytes;  /* Resident. */
    uint64_t memory_total_bytes; /* Of the machine, or of the control group if that is less. */
    uint64_t files_open, files_max;
    uint32_t process_id, processors;
};

void io_resources(struct io *io, const char *data_path, struct io_resources *resources);
void io_release_memory(struct io *io); /* Hands freed memory back to the system. */
