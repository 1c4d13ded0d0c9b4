// Package e2e tests the main job from end to end: flights go into a topic, through a windowed pipeline and into a
// table, while the server is killed and its power is cut.
package e2e
