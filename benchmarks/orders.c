// An order-entry load on SQLite, in the manner of DBT2: threads with a connection each run a mix of
// five transactions on one warehouse. An operation is a new order, with its share of the other
// four.
//
// New orders replace the oldest, so the database keeps its size however fast a build is.
// SQLite has one writer at a time, and a connection loses its cache when another has written. The
// threads therefore take turns, or the scheduler would decide how much work an order is.
#include <pthread.h>
#include <semaphore.h>

#include "rounds.h"
#include "sqlite3.h"

enum { THREADS = 4, DISTRICTS = 10, CUSTOMERS = 300, ITEMS = 10000, KEPT_ORDERS = 100 };

static const char kSchema[] =
    "PRAGMA journal_mode = WAL;"
    "CREATE TABLE district(id INTEGER PRIMARY KEY, next_order, takings);"
    "CREATE TABLE customer(district, id, balance, notes, PRIMARY KEY(district, id));"
    "CREATE TABLE stock(item INTEGER PRIMARY KEY, price, quantity, sold, notes);"
    "CREATE TABLE orders(district, id, customer, carrier, PRIMARY KEY(district, id));"
    "CREATE TABLE line(district, id, number, item, amount, PRIMARY KEY(district, id, number));"
    "CREATE TEMP TABLE n AS WITH RECURSIVE s(i) AS"
    "  (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i + 1 < %d) SELECT i FROM s;"
    "INSERT INTO stock SELECT i, 1 + i %% 100, 50, 0, zeroblob(200) FROM n;"
    "INSERT INTO district SELECT i, 0, 0 FROM n WHERE i < %d;"
    "INSERT INTO customer SELECT id, i, 0, zeroblob(400) FROM district, n WHERE i < %d;"
    "INSERT INTO orders SELECT id, i, i, NULL FROM district, n WHERE i < %d;"
    "INSERT INTO line SELECT district, id, i, id * 10 + i, 1 FROM orders, n WHERE i < 10;";

enum Query {
  BEGIN,
  COMMIT,
  NEXT_ORDER,
  READ_CUSTOMER,
  ADD_ORDER,
  DROP_LINES,
  TAKE_STOCK,
  ADD_LINE,
  PAY_DISTRICT,
  PAY_CUSTOMER,
  ORDER_STATUS,
  DELIVER,
  LOW_STOCK,
  QUERIES,
};

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
static const char* const kQueries[QUERIES] = {
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [NEXT_ORDER] =
        "UPDATE district SET next_order = next_order + 1 WHERE id = ?1"
        " RETURNING next_order",
    [READ_CUSTOMER] = "SELECT balance, notes FROM customer WHERE district = ?1 AND id = ?2",
    [ADD_ORDER] = "REPLACE INTO orders VALUES (?1, ?2, ?3, NULL)",
    [DROP_LINES] = "DELETE FROM line WHERE district = ?1 AND id = ?2",
    [TAKE_STOCK] =
        "UPDATE stock SET quantity = (quantity + 91 - ?2) % 91, sold = sold + ?2"
        " WHERE item = ?1 RETURNING price * ?2",
    [ADD_LINE] = "INSERT INTO line VALUES (?1, ?2, ?3, ?4, ?5)",
    [PAY_DISTRICT] = "UPDATE district SET takings = takings + ?2 WHERE id = ?1",
    [PAY_CUSTOMER] = "UPDATE customer SET balance = balance - ?3 WHERE district = ?1 AND id = ?2",
    [ORDER_STATUS] =
        "SELECT item, amount FROM orders JOIN line USING (district, id)"
        " WHERE district = ?1 AND customer = ?2",
    [DELIVER] =
        "UPDATE orders SET carrier = ?2 WHERE district = ?1 AND id ="
        " (SELECT min(id) FROM orders WHERE district = ?1 AND carrier IS NULL)",
    [LOW_STOCK] =
        "SELECT count(DISTINCT item) FROM line JOIN stock USING (item)"
        " WHERE district = ?1 AND id < 20 AND quantity < ?2",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

struct Terminal {
  sqlite3* database;
  sqlite3_stmt* queries[QUERIES];
  sem_t turn;
  unsigned seed;
  double deadline;
  struct Tally* tally;
};

static struct Terminal terminals[THREADS];

static void Check(sqlite3* database, int succeeded) {
  if (succeeded) return;
  fprintf(stderr, "orders: %s\n", sqlite3_errmsg(database));
  exit(1);
}

// Returns the first column of the last row.
static int Execute(struct Terminal* terminal, enum Query query, const int* values) {
  sqlite3_stmt* statement = terminal->queries[query];
  for (int i = 0; values != NULL && i < sqlite3_bind_parameter_count(statement); ++i) {
    sqlite3_bind_int(statement, i + 1, values[i]);
  }
  int result = 0;
  while (sqlite3_step(statement) == SQLITE_ROW) result = sqlite3_column_int(statement, 0);
  Check(terminal->database, sqlite3_reset(statement) == SQLITE_OK);
  return result;
}
#define RUN(query, ...) Execute(terminal, query, (const int[]){__VA_ARGS__})

static int Pick(struct Terminal* terminal, int choices) {
  return rand_r(&terminal->seed) % choices;
}

static void NewOrder(struct Terminal* terminal, int district, int customer) {
  const int order = RUN(NEXT_ORDER, district) % KEPT_ORDERS;
  RUN(READ_CUSTOMER, district, customer);
  RUN(ADD_ORDER, district, order, customer);
  RUN(DROP_LINES, district, order);
  for (int number = 5 + Pick(terminal, 11); number > 0; --number) {
    const int item = Pick(terminal, ITEMS);
    const int amount = RUN(TAKE_STOCK, item, 1 + Pick(terminal, 10));
    RUN(ADD_LINE, district, order, number, item, amount);
  }
}

static void Payment(struct Terminal* terminal, int district, int customer) {
  const int amount = 1 + Pick(terminal, 5000);
  RUN(PAY_DISTRICT, district, amount);
  RUN(PAY_CUSTOMER, district, customer, amount);
}

static void Delivery(struct Terminal* terminal, int district, int customer) {
  for (int each = 0; each < DISTRICTS; ++each) {
    RUN(DELIVER, each, district);
    RUN(PAY_CUSTOMER, each, customer, -1);
  }
}

static void Write(struct Terminal* terminal, void (*transaction)(struct Terminal*, int, int)) {
  const int district = Pick(terminal, DISTRICTS);
  Execute(terminal, BEGIN, NULL);
  transaction(terminal, district, Pick(terminal, CUSTOMERS));
  Execute(terminal, COMMIT, NULL);
}

// Returns whether it was a new order. Steps of 37 spread each kind evenly over every hundred.
static int Transact(struct Terminal* terminal) {
  static int percent;
  percent = (percent + 37) % 100;
  if (percent < 92) {
    Write(terminal, percent < 45 ? NewOrder : percent < 88 ? Payment : Delivery);
  } else if (percent < 96) {
    RUN(ORDER_STATUS, Pick(terminal, DISTRICTS), Pick(terminal, CUSTOMERS));
  } else {
    RUN(LOW_STOCK, Pick(terminal, DISTRICTS), 10 + Pick(terminal, 11));
  }
  return percent < 45;
}

static void* Operate(void* argument) {
  struct Terminal* terminal = argument;
  struct Terminal* next = &terminals[(terminal - terminals + 1) % THREADS];
  struct Tally* tally = terminal->tally;
  for (int more = 1; more; sem_post(&next->turn)) {
    const double start = Now();
    while (sem_wait(&terminal->turn) != 0) continue;
    more = Now() < terminal->deadline || tally->operations == 0;
    if (more && Transact(terminal)) {
      ++tally->operations;
      AddSample(tally, Now() - start);
    }
  }
  return NULL;
}

static void RunRound(double deadline, struct Tally* tally) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) {
    terminals[i].deadline = deadline;
    terminals[i].tally = tally;
    sem_init(&terminals[i].turn, 0, i == 0);
  }
  for (int i = 0; i < THREADS; ++i) {
    if (pthread_create(&threads[i], NULL, Operate, &terminals[i]) != 0) exit(1);
  }
  for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
}

static void Connect(struct Terminal* terminal, const char* schema) {
  const int opened = sqlite3_open("orders.db", &terminal->database);
  sqlite3* database = terminal->database;
  Check(database, opened == SQLITE_OK);
  // The disk is no part of what is measured.
  Check(database, sqlite3_exec(database, "PRAGMA synchronous = OFF", NULL, NULL, NULL) == 0);
  Check(database, sqlite3_exec(database, schema, NULL, NULL, NULL) == 0);
  for (int i = 0; i < QUERIES; ++i) {
    Check(database,
          sqlite3_prepare_v2(database, kQueries[i], -1, &terminal->queries[i], NULL) == 0);
  }
}

int main(void) {
  char* schema = sqlite3_mprintf(kSchema, ITEMS, DISTRICTS, CUSTOMERS, KEPT_ORDERS);
  for (int i = 0; i < THREADS; ++i) {
    terminals[i].seed = i;
    Connect(&terminals[i], i == 0 ? schema : "");
  }
  sqlite3_free(schema);
  ServeRounds(RunRound);
  return 0;
}
