# The runner gives every copy of this project a name and a topic of its own.
name: wide
timezone: Asia/Shanghai

sources:
  sales:
    kafka: {topic: sales}
    format: {type: csv, header: false}
    columns:
      sale_id: bigint
      ts: timestamp
      store: varchar
      region: varchar
      channel: varchar
      payment: varchar
      till: integer
      customer: bigint
      sku: varchar
      category: varchar
      brand: varchar
      supplier: integer
      campaign: varchar
      quantity: integer
      cents: bigint
      discount: integer
      tax: integer
      cost: bigint
      grams: integer
      wait_ms: integer
      score: double
      margin: double
      note: varchar
      tag1: varchar
      tag2: varchar
      tag3: varchar
      tag4: varchar
      tag5: varchar
      tag6: varchar
      tag7: varchar
      tag8: varchar
      tag9: varchar
      count1: integer
      count2: integer
      count3: integer
      count4: integer
      count5: integer
      count6: integer
      count7: integer
      count8: integer
    time: ts
    id: [sale_id]
