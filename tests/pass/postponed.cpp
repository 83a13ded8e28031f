// Compiling leaves struct fields for the link to see, and no KCFI check switched on.
// RUN: %frontend %s | FileCheck %s --implicit-check-not='!"kcfi"'
struct Request { int fd; long length; };

// CHECK-LABEL: define {{.*}} @_Z6LengthRK7Request(
// CHECK: getelementptr inbounds %struct.Request, ptr %{{.*}}, i32 0, i32 1
long Length(const Request& request) { return request.length; }
