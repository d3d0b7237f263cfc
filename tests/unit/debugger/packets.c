// The framing of gdb's remote protocol, and the fields within a packet.
#include "base/scan.h"
#include "debugger/packet.h"

#include <setjmp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

static RemoteConnection ours;
static int peer;
static Text packet;

static int open_pair(UNUSED void **state) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return -1;
    ours = (RemoteConnection){ends[0], .acknowledges = true, .limit = 16};
    peer = ends[1];
    return 0;
}

static int close_pair(UNUSED void **state) {
    remote_close(&ours);
    text_free(&packet);
    return close(peer);
}

static ReceiveResult deliver(const char *bytes) {
    assert_int_equal(write(peer, bytes, strlen(bytes)), strlen(bytes));
    return remote_receive(&ours, &packet, false);
}

static void assert_peer_got(const char *expected) {
    char bytes[64] = "";
    recv(peer, bytes, sizeof bytes - 1, MSG_DONTWAIT);
    assert_string_equal(bytes, expected);
}

static void a_packet_may_arrive_in_pieces(UNUSED void **state) {
    assert_int_equal(deliver("+$m10"), RECEIVED_NOTHING);
    assert_int_equal(deliver(",4#2"), RECEIVED_NOTHING);
    assert_peer_got("");
    assert_int_equal(deliver("E"), RECEIVED_PACKET);
    assert_string_equal(text_string(&packet), "m10,4");
    assert_peer_got("+");
}

static void packets_and_interrupts_keep_their_order(UNUSED void **state) {
    ours.acknowledges = false;
    assert_int_equal(deliver("$c#63\x03$#00"), RECEIVED_PACKET);
    assert_string_equal(text_string(&packet), "c");
    assert_int_equal(deliver(""), RECEIVED_INTERRUPT);
    assert_int_equal(deliver(""), RECEIVED_PACKET);
    assert_string_equal(text_string(&packet), "");
    assert_peer_got("");
    shutdown(peer, SHUT_WR);
    assert_int_equal(remote_receive(&ours, &packet, true), RECEIVED_CLOSED);
}

static void a_bad_packet_is_refused_and_the_next_is_read(UNUSED void **state) {
    static const char *const bad[] = {"$g#00", "$g#zz", "$cut", "$00000000000000000000#c0"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(deliver(bad[i]), RECEIVED_NOTHING);
        assert_int_equal(deliver("$?#3f"), RECEIVED_PACKET);
        assert_string_equal(text_string(&packet), "?");
        assert_peer_got("-+");
    }
}

static void special_bytes_are_escaped(UNUSED void **state) {
    static const char framed[] = "$a}\x04}\x03}]}\x0a#c3";
    remote_send(&ours, "a$#}*");
    assert_peer_got(framed);
    assert_int_equal(deliver(framed), RECEIVED_PACKET);
    assert_string_equal(text_string(&packet), "a$#}*");
}

static void fields_are_in_hex(UNUSED void **state) {
    const char *at = "ffffffffffffffff,1A:00fF7";
    uint64_t first, second;
    assert_true(packet_take_range(&at, &first, &second));
    assert_int_equal(first, UINT64_MAX);
    assert_int_equal(second, 26);
    assert_false(packet_take_number(&at, &first));
    assert_true(take_word(&at, ":"));
    packet_take_hex(&at, &packet);
    assert_string_equal(at, "7");
    packet_put_hex(&packet, "\xa5", 1);
    assert_int_equal(packet.length, 4);
    assert_memory_equal(packet.bytes, "\0\377a5", 4);
    assert_false(packet_take_number(&(const char *){"10000000000000000"}, &first));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_packet_may_arrive_in_pieces),
        TEST(packets_and_interrupts_keep_their_order),
        TEST(a_bad_packet_is_refused_and_the_next_is_read),
        TEST(special_bytes_are_escaped),
        TEST(fields_are_in_hex),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
