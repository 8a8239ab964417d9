// With a number, makes a database of that many orders. Without, serves it: a POST to /<id> ships that order.
import { createServer } from 'node:http';
import Database from 'libsql';

const db = new Database('orders.db');
const [count] = process.argv.slice(2);

if (count) {
  db.exec(`create table orders (id integer primary key, customer text, address text, note text, total real, status text);
    with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${Number(count)})
    insert into orders select n, 'customer-' || n || '@example.com', n || ' Long Street, Springfield',
      hex(randomblob(40)), n * 0.37, 'open' from numbers;
    create index by_customer on orders (customer)`);
} else {
  createServer(({ method, url }, response) => {
    if (method !== 'POST') return response.writeHead(404).end();
    db.prepare("update orders set status = 'shipped' where id = ?").run(Number(url.slice(1)));
    response.end();
  }).listen(process.env.PORT, process.env.HOST);
}
