/* Reads ph, name, ts and dur of each event with simdjson On-Demand, and prints their sums. The
 * times must be whole microseconds, as in the benchmark job. */
#include <iostream>
#include <simdjson.h>

int main(int argc, char **argv)
{
    uint64_t slices = 0, name_bytes = 0, starts = 0, durations = 0;
    simdjson::ondemand::parser parser;
    for (int i = 1; i < argc; i++) {
        simdjson::padded_string text = simdjson::padded_string::load(argv[i]);
        simdjson::ondemand::document trace = parser.iterate(text);
        for (simdjson::ondemand::object event : trace["traceEvents"]) {
            for (simdjson::ondemand::field member : event) {
                simdjson::ondemand::raw_json_string key = member.key();
                if (key == "ph")
                    slices += std::string_view(member.value()) == "X";
                else if (key == "name")
                    name_bytes += std::string_view(member.value()).size();
                else if (key == "ts")
                    starts += uint64_t(member.value());
                else if (key == "dur")
                    durations += uint64_t(member.value());
            }
        }
    }
    std::cout << slices << ' ' << name_bytes << ' ' << starts << ' ' << durations << '\n';
}
