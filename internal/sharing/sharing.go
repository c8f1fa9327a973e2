// Package sharing rides out the moments in which Windows refuses a file because another process is
// reading or deleting it.
package sharing
