# Millrace in Telegraf's place. The script fills the address in.
brokers:
  - name: bench
    url: mqtt://BENCH_MQTT
    subscriptions: [{topic: "v1/devices/${deviceName}/telemetry"}, {topic: client/device/ambient}]
