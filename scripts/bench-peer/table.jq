# Turns the results of all rounds into Markdown.
def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
def of($side; $load; figure): map(select(.side == $side and .load == $load) | figure // 0) | median;
def tenths: . * 10 | round / 10;
def row: "| " + (map(tostring) | join(" | ")) + " |";

def title: {embedded: "Millrace, embedded", servers: "Millrace on four servers", peer: "Peer"}[.];

def comparison($load; $side):
  of($side; $load; .reportsPerSecond) as $rate
  | [$load, ($side | title), ($rate | round), ($rate / of("peer"; $load; .reportsPerSecond) * 100 | round / 100),
     (of($side; $load; .cpuMicrosPerReport) | tenths), (of($side; $load; .peakMemoryMB) | round)]
  | row;

def subscriber($name; $side; cpu):
  [$name, (of($side; "16 in flight"; .reportsPerSecond) | round), (of($side; "16 in flight"; cpu) | tenths)] | row;

def latency($side):
  [($side | title), (of($side; "paced"; .puback.p50Ms), of($side; "paced"; .puback.p99Ms),
                     of($side; "paced"; .alarm.p50Ms), of($side; "paced"; .alarm.p99Ms) | tenths),
   (map(select(.side == $side) | .alarmsMissed // 0) | add)]
  | row;

"| Load | System | Reports/s | Times the peer | CPU, µs a report | Peak memory, MB |",
"|---|---|--:|--:|--:|--:|",
comparison("16 in flight", "1 in flight", "one gateway connection"; "embedded", "servers", "peer"),
"",
"| Behind the same Mosquitto | Reports/s | Its own CPU, µs a report |",
"|---|--:|--:|",
subscriber("Millrace on four servers"; "behind"; .cpuMicrosPerReport),
subscriber("Telegraf"; "peer"; .lastProcessMicrosPerReport),
"",
"| At 10,000 reports/s | PUBACK p50, ms | p99 | Alarm's command at the device p50, ms | p99 | Commands lost |",
"|---|--:|--:|--:|--:|--:|",
latency("embedded", "servers"),
"",
"Idle on its embedded stores, Millrace takes \(of("embedded"; "idle"; .peakMemoryMB) | round) MB."
