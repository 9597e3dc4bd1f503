# Turns the results of all rounds into Markdown.
def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
def of($side; $load; figure): map(select(.side == $side and .load == $load) | figure // 0) | median;
def tenths: . * 10 | round / 10;
def row: "| " + (map(tostring) | join(" | ")) + " |";

def comparison($load):
  of("millrace"; $load; .reportsPerSecond) as $ours
  | of("peer"; $load; .reportsPerSecond) as $theirs
  | [$load, ($ours, $theirs | round), ($ours / $theirs * 100 | round / 100),
     (of("millrace", "peer"; $load; .cpuMicrosPerReport) | tenths),
     (of("millrace", "peer"; $load; .peakMemoryMB) | round)]
  | row;

def latency($name; figure):
  [$name, (of("millrace"; "paced"; figure | .p50Ms), of("millrace"; "paced"; figure | .p99Ms),
           of("millrace"; "paced"; figure | .maxMs) | tenths)]
  | row;

"| Load | Millrace, reports/s | Peer, reports/s | Ratio | Millrace, CPU µs/report | Peer, CPU µs/report | Millrace, peak MB | Peer, peak MB |",
"|---|--:|--:|--:|--:|--:|--:|--:|",
comparison("16 in flight", "1 in flight", "one gateway connection"),
"",
"| Millrace at 10,000 reports/s | p50, ms | p99, ms | max, ms |",
"|---|--:|--:|--:|",
latency("Publish to PUBACK"; .puback),
latency("Publish to the alarm's command at the device"; .alarm),
"",
"Commands that never came, in all rounds: \(map(.alarmsMissed // 0) | add).",
"Millrace idle: \(of("millrace"; "idle"; .peakMemoryMB) | round) MB."
