kafka:
  bootstrap_servers: kafka:19092
http:
  host: 0.0.0.0
