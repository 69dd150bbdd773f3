// Runs a design on many inputs, each from power-up, and counts the bits that its registers toggle.
//
// Standard input: a `Request`; the probed cycles, rising; then for each run, `input_bytes` for each
// input port.
// Standard output, for each run: an `Answer`; the port `out`; the toggles in each recorded cycle;
// and each register's own toggles in each probed cycle. Cycles and toggles are 32 bits each.
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>

#include "harness.h"

namespace
{

struct Request {
    uint64_t runs, input_bytes, max_cycles, recorded, probes;
};

struct Answer {
    uint64_t cycles, done, ok, out_bytes;
};

// An aligned word of the model's memory, and the bits in it that belong to one register.
struct Word {
    const char *place;
    uint64_t mask, value;
    size_t owner;

    uint64_t read() const
    {
        uint64_t now;
        std::memcpy(&now, place, sizeof now);
        return now & mask;
    }
};

[[noreturn]] void fail(const std::string &cause)
{
    std::fputs(cause.c_str(), stderr);
    _exit(1);
}

template <typename T> std::vector<T> receive(size_t count)
{
    std::vector<T> items(count);
    if (std::fread(items.data(), sizeof(T), count, stdin) != count)
        fail("a request that ends early");
    return items;
}

// A loop within one cycle never returns, so the cycle limit cannot end it.
void wind_watchdog()
{
    std::signal(SIGVTALRM, [](int) { fail("an endless loop within one cycle"); });
    itimerval timer{{0, 0}, {2, 0}};
    setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

std::vector<Word> find_words(const std::vector<Signal> &registers)
{
    std::vector<Word> words;
    for (size_t owner = 0; owner < registers.size(); owner++) {
        uintptr_t first = uintptr_t(registers[owner].data), end = first + registers[owner].size;
        for (uintptr_t at = first & ~uintptr_t(7); at < end; at += 8) {
            uint64_t mask = ~uint64_t(0) << 8 * (std::max(at, first) - at);
            mask &= ~uint64_t(0) >> 8 * (at + 8 - std::min(at + 8, end));
            words.push_back({reinterpret_cast<const char *>(at), mask, 0, owner});
            words.back().value = words.back().read();
        }
    }
    return words;
}

// The toggles since the last call. Each register's are also added to `each`, if it is given.
uint32_t count_toggles(std::vector<Word> &words, uint32_t *each)
{
    uint32_t total = 0;
    for (Word &word : words) {
        if (uint64_t changed = word.read() ^ word.value) {
            uint32_t count = __builtin_popcountll(changed);
            word.value ^= changed;
            total += count;
            if (each)
                each[word.owner] += count;
        }
    }
    return total;
}

void tick(Design &design)
{
    for (CData level : {0, 1}) {
        *design.clk = level;
        design.evaluate();
    }
}

void run(const Request &request, const std::vector<uint32_t> &probes, FILE *out)
{
    VerilatedContext context;
    context.threads(1);
    wind_watchdog();
    Design design = make_design(&context);
    *design.rst = 1;
    tick(design);
    tick(design);
    *design.rst = 0;
    for (Signal port : design.inputs) {
        auto bytes = receive<char>(request.input_bytes);
        std::memcpy(port.data, bytes.data(), std::min(port.size, bytes.size()));
    }
    std::vector<Word> words = find_words(design.registers);
    std::vector<uint32_t> toggles, probed(probes.size() * design.registers.size());
    uint64_t cycle = 0;
    for (size_t probe = 0; cycle == 0 || (!*design.done && cycle < request.max_cycles); cycle++) {
        *design.start = cycle == 0;
        tick(design);
        if (cycle < request.recorded) {
            bool wanted = probe < probes.size() && probes[probe] == cycle;
            uint32_t *each = wanted ? probed.data() + design.registers.size() * probe++ : nullptr;
            toggles.push_back(count_toggles(words, each));
        }
        if (cycle % 1024 == 1023)
            wind_watchdog();
    }
    Answer answer{cycle, *design.done, *design.ok, design.out.size};
    std::fwrite(&answer, sizeof answer, 1, out);
    std::fwrite(design.out.data, 1, design.out.size, out);
    std::fwrite(toggles.data(), 4, toggles.size(), out);
    std::fwrite(probed.data(), 4, probed.size(), out);
    std::fflush(out);
    if (!answer.done)
        _exit(0);
}

} // namespace

void vl_fatal(const char *, int, const char *, const char *message)
{
    fail(std::string("an error (") + message + ")");
}

void vl_finish(const char *, int, const char *)
{
    fail("$finish");
}

int main()
{
    FILE *out = fdopen(dup(STDOUT_FILENO), "wb");
    if (!out || !std::freopen("/dev/null", "w", stdout)) // For the design's own messages.
        fail("no output stream");
    Request request = receive<Request>(1)[0];
    auto probes = receive<uint32_t>(request.probes);
    for (uint64_t number = 0; number < request.runs; number++)
        run(request, probes, out);
}
