; Part of every link, so that the pass runs, and adds the runtime, even if no other input is bitcode.
; It has no module flags, which could clash with the program's.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
