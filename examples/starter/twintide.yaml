name: starter
timezone: UTC

sources:
  orders:
    files: landing/orders/*
    kafka: {topic: starter.orders}  # also read where the profile has Kafka, as `stack` does
    format: json
    columns:
      order_id: varchar
      ts: timestamp
      country: varchar
      customer: bigint
      amount: decimal(18,2)
    time: ts
    id: [order_id]  # A-3 was sent twice: the stream counts both, and the batch layer counts one
